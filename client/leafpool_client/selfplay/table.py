"""The table of a shard, made a column at a time from the batches that servers sent."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from leafpool_client.selfplay.arrays import lengths, lists_of
from leafpool_client.selfplay.batches import GameBatch, Setup
from leafpool_client.selfplay.diagnostics import game_diagnostics
from leafpool_client.selfplay.shards import has_observations


def games_table(batches: Sequence[GameBatch]) -> pa.Table:
    """Return one row for each game, in the shard format."""
    # Batches are joined first, because a call into Arrow costs as much as a small batch does.
    alike = itertools.groupby(batches, lambda batch: (batch.setup, batch.rows.schema))
    return pa.concat_tables(
        _table(setup, pa.concat_arrays([batch.rows.to_struct_array() for batch in group]))
        for (setup, _), group in alike
    )


def _table(setup: Setup, games: pa.StructArray) -> pa.Table:
    def repeated(text: str) -> pa.Array:
        return pa.repeat(pa.scalar(text, pa.string()), len(games))

    opening = pa.repeat(pa.scalar(setup.opening, pa.list_(pa.string())), len(games))
    table = pa.table(
        {
            "game": repeated(setup.game),
            "seed": games.field("seed"),
            "start": _column(games, "start", repeated(setup.start)),
            "moves": _moves(_column(games, "opening", opening), games.field("moves")),
            "winner": games.field("winner"),
            "value": games.field("value"),
            "rule": _text(games.field("rule")),
            "settings": repeated(setup.settings),
            "decisions": _decisions(games.field("decisions"), games.field("value")),
            "diagnostics": game_diagnostics(games.field("decisions")),
            "would_resign": _column(games, "would_resign", pa.nulls(len(games), pa.int8())),
        }
    )
    if has_observations(table["decisions"].type):
        return table.append_column("lead", games.field("lead"))
    return table


def _column(games: pa.StructArray, name: str, otherwise: pa.Array) -> pa.Array:
    """Return a column that not every reply has."""
    return games.field(name) if games.type.get_field_index(name) >= 0 else otherwise


def _moves(openings: pa.ListArray, played: pa.ListArray) -> pa.ListArray:
    """Put each game's opening before its moves."""
    moves, counts, first = played.flatten(), lengths(played), openings.flatten()
    names = pa.concat_arrays([first, moves.dictionary])
    codes = np.insert(
        moves.indices.to_numpy() + len(first),
        np.repeat(np.cumsum(counts) - counts, lengths(openings)),
        np.arange(len(first)),
    )
    return lists_of(names.take(codes), counts + lengths(openings))


def _decisions(by_game: pa.ListArray, game_values: pa.Array) -> pa.ListArray:
    decisions, counts = by_game.flatten(), lengths(by_game)
    field = decisions.field
    values = np.repeat(game_values.to_numpy(), counts)
    outcomes = np.where(field("mover").to_numpy() == 0, values, 0 - values)  # a draw is not -0.0
    if decisions.type.get_field_index("diagnostics") < 0:
        fallback_reasons = pa.nulls(len(decisions), pa.string())
    else:
        fallback_reasons = _text(field("diagnostics").field("fallback_reason"))
    fields = {
        "ply": field("ply"),
        "mover": field("mover"),
        "actions": lists_of(_text(field("actions").flatten()), lengths(field("actions"))),
        "policy": field("policy").cast(pa.list_(pa.float32())),
        "visits": field("visits").cast(pa.list_(pa.int32())),
        "root_value": field("root_value"),
        "root_v_hat": field("root_v_hat"),
        "outcome": pa.array(outcomes),
        "model_version": _text(field("model_version")),
        "seed": field("seed"),
        "stop_reason": _text(field("stop_reason")),
        "fallback_reason": fallback_reasons,
    }
    if has_observations(by_game.type):
        fields["observation"] = field("observation")
    return lists_of(pa.StructArray.from_arrays(list(fields.values()), list(fields)), counts)


def _text(encoded: pa.DictionaryArray) -> pa.StringArray:
    return encoded.dictionary_decode()
