"""How the searches of each game went: the `diagnostics` column of a shard."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from leafpool_client.selfplay.arrays import format_each, lengths, lists_of
from leafpool_client.v1 import leafpool_pb2 as pb

_STOPS = tuple(pb.IsmctsDiagnostics.Stops.DESCRIPTOR.fields_by_name)
_SUMS = ("leaf_batches", "leaf_unique", "leaf_collisions", "auxiliary_leaves")
_MEANS = ("visit_entropy", "visit_top_share", "q_entropy", "q_top_share")

_TEXT, _COUNT, _MEAN = pa.string(), pa.int64(), pa.float64()
DIAGNOSTICS = pa.struct(
    {
        "model_versions": _TEXT,
        "decisions": _COUNT,
        "searches": _COUNT,  # the decisions that ran simulations; the averages are over these
        "avg_simulations": _MEAN,
        "avg_network_calls": _MEAN,
        "avg_max_depth": _MEAN,
        "max_depth": _COUNT,
        "avg_root_legal_actions": _MEAN,
        "avg_root_candidates_kept": _MEAN,
        # The rest is ISMCTS's alone.
        "avg_non_root_legal_actions": _MEAN,
        "avg_non_root_candidates_kept": _MEAN,
        "avg_depth": _MEAN,
        **{f"stop_{reason}": _COUNT for reason in _STOPS},
        **dict.fromkeys(_SUMS, _COUNT),
        "avg_progress_delta": _MEAN,
        **{f"avg_{name}": _MEAN for name in _MEANS},
        "gumbel_fallbacks": _COUNT,
        "gumbel_failure_reasons": _TEXT,
        "gumbel_round_trace": _TEXT,
    }
)


class _Groups:
    """Reduces a column with a value for each row to one with a value for each group of rows."""

    def __init__(self, group_of_row: NDArray[Any], groups: int) -> None:
        self.group_of_row = group_of_row
        self.sizes = np.bincount(group_of_row, minlength=groups)

    def __len__(self) -> int:
        return len(self.sizes)

    def sum(self, values: Any) -> NDArray[Any]:
        return np.bincount(self.group_of_row, np.asarray(values), len(self))

    def mean(self, values: Any) -> pa.Array:
        return _ratio(self.sum(values), self.sizes)

    def max(self, values: pa.Array) -> pa.Array:
        """Return the highest of `values`, which are int32 and not negative."""
        highest = np.zeros(len(self), np.int32)
        np.maximum.at(highest, self.group_of_row, values.to_numpy())
        return pa.array(highest, mask=self.sizes == 0)


def game_diagnostics(by_game: pa.ListArray) -> pa.StructArray:
    """Summarize the `decisions` column of a reply. A field that does not apply is null."""
    decisions = by_game.flatten()
    all_games = _Groups(np.repeat(np.arange(len(by_game)), lengths(by_game)), len(by_game))
    searched = decisions.field("simulations").to_numpy() > 0
    games = _Groups(all_games.group_of_row[searched], len(by_game))

    def of_searches(name: str) -> pa.Array:
        return decisions.field(name).filter(pa.array(searched))

    columns = {
        "model_versions": _distinct(decisions.field("model_version"), all_games),
        "decisions": all_games.sizes,
        "searches": games.sizes,
        "avg_simulations": games.mean(of_searches("simulations")),
        "avg_network_calls": games.mean(of_searches("network_calls")),
        "avg_max_depth": games.mean(of_searches("max_depth")),
        "max_depth": games.max(of_searches("max_depth")),
        "avg_root_legal_actions": games.mean(lengths(decisions.field("actions"))[searched]),
    }
    if decisions.type.get_field_index("diagnostics") < 0:
        visited = _count_nonzero(decisions.field("visits"))
        columns["avg_root_candidates_kept"] = games.mean(visited[searched])
    else:
        columns |= _ismcts(of_searches("diagnostics"), games)
    nulls = pa.nulls(len(games))
    arrays = [pc.cast(columns.get(field.name, nulls), field.type) for field in DIAGNOSTICS]
    return pa.StructArray.from_arrays(arrays, fields=list(DIAGNOSTICS))


def _ismcts(searches: pa.StructArray, games: _Groups) -> dict[str, Any]:
    def total(name: str) -> NDArray[Any]:
        return games.sum(searches.field(name))

    stops = {f"stop_{why}": games.sum(searches.field("stops").field(why)) for why in _STOPS}
    return {
        "avg_root_candidates_kept": games.mean(searches.field("root_kept")),
        "avg_non_root_legal_actions": _ratio(total("inner_legal"), total("inner_selections")),
        "avg_non_root_candidates_kept": _ratio(total("inner_kept"), total("inner_selections")),
        "avg_depth": _ratio(total("depth_sum"), np.sum(list(stops.values()), axis=0)),
        **stops,
        **{name: total(name) for name in _SUMS},
        "avg_progress_delta": _ratio(total("progress_delta_sum"), total("progress_leaves")),
        **{f"avg_{name}": games.mean(searches.field(name)) for name in _MEANS},
        **_fallbacks(searches.field("fallback_reason").dictionary_decode(), games),
        "gumbel_round_trace": _round_trace(searches.field("rounds"), games),
    }


def _fallbacks(reasons: pa.StringArray, games: _Groups) -> dict[str, Any]:
    by_reason = pc.sort_indices(reasons).to_numpy()[: len(reasons) - reasons.null_count]
    fallbacks = _Groups(games.group_of_row[by_reason], len(games))
    return {
        "gumbel_fallbacks": fallbacks.sizes,
        "gumbel_failure_reasons": _distinct(reasons.take(by_reason), fallbacks),
    }


def _round_trace(by_search: pa.ListArray, games: _Groups) -> pa.StringArray:
    """Write `round: candidates * simulations_per_candidate -> survivors; depth`, as means."""
    rounds, counts = by_search.flatten(), lengths(by_search)
    # A game's trace has a part for each round of the search that had the most.
    part_counts = games.max(pa.array(counts)).fill_null(0).to_numpy()
    first_parts = np.cumsum(part_counts) - part_counts
    part_of_round = np.repeat(first_parts[games.group_of_row], counts) + _ranges(counts)
    parts = _Groups(part_of_round, int(part_counts.sum()))
    candidates, simulations, survivors, depth = (
        parts.mean(rounds.field(name))
        for name in ("candidates", "simulations", "survivors", "max_depth")
    )
    pieces = [
        *(pc.cast(_ranges(part_counts) + 1, pa.string()), ": "),
        *(_short(candidates), " * "),
        *(_short(pc.divide(simulations, candidates)), " -> "),
        *(_short(survivors), "; depth "),
        _short(depth),
    ]
    texts = pc.binary_join_element_wise(*pieces, "")
    return pc.binary_join(lists_of(texts, part_counts), " | ")


def _distinct(texts: pa.Array, games: _Groups) -> pa.StringArray:
    """Join each game's distinct `texts` with spaces, in the order in which they first come."""
    texts = texts.cast(pa.string())
    codes = pc.dictionary_encode(texts).indices.to_numpy()
    _, firsts = np.unique(games.group_of_row * len(texts) + codes, return_index=True)
    owners = games.group_of_row[firsts]
    in_order = texts.take(firsts[np.lexsort((firsts, owners))])
    return pc.binary_join(lists_of(in_order, np.bincount(owners, minlength=len(games))), " ")


def _count_nonzero(lists: pa.ListArray) -> NDArray[Any]:
    offsets: NDArray[np.int32] = lists.offsets.to_numpy()
    return np.diff(np.searchsorted(np.flatnonzero(lists.values.to_numpy() != 0), offsets))


def _ranges(counts: NDArray[Any]) -> NDArray[Any]:
    """Return `range(count)` for each count, one after another."""
    starts: NDArray[np.int64] = np.repeat(np.cumsum(counts) - counts, counts)
    return np.arange(len(starts)) - starts


def _short(numbers: pa.Array) -> pa.StringArray:
    return format_each(numbers, lambda number: f"{round(number, 2):g}")


def _ratio(totals: NDArray[Any], counts: NDArray[Any]) -> pa.Array:
    return pa.array(totals / np.maximum(counts, 1), mask=counts == 0)
