"""Finished games as one Arrow record batch, in the format that docs/selfplay.md describes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import StopReason
from leafpool_search.compiled import FLOAT, INT, Bools, Floats, Ints, Records
from leafpool_search.core.diagnostics import FALLBACK_REASONS, MAX_ROUNDS, Round
from leafpool_search.core.referee import DRAW
from leafpool_search.selfplay import Games
from leafpool_search.selfplay.games import NO_PLAYER

_STOP_REASONS = ["", *(reason.name.lower() for reason in StopReason)]
# A plain reply has these diagnostics in single precision, and the columns have the same values.
_ROUNDED = [
    field.name for field in pb.IsmctsDiagnostics.DESCRIPTOR.fields if field.type == field.TYPE_FLOAT
]


def columns_reply(
    games: Games, common: pb.SelfPlayResponse, with_starts: bool
) -> pb.SelfPlayResponse:
    """Return a copy of `common` with all of `games` in it."""
    winners = games.endings["winner"]
    batch = pa.record_batch(
        {
            "seed": pa.array(games.seeds),
            "moves": _lists(games.move_counts, _texts(games.moves, games.move_names)),
            "winner": pa.array(winners, mask=winners == DRAW),
            "value": pa.array(games.endings["value"]),
            "rule": _texts(games.endings["rule"], games.rule_names),
            "decisions": _lists(
                games.decision_counts, _decisions(games, common.config.HasField("ismcts"))
            ),
            "would_resign": pa.array(games.would_resign, mask=games.would_resign == NO_PLAYER),
            **(_starts(games) if with_starts else {}),
            **({} if games.leads is None else {"lead": _floats(games.leads)}),
        }
    )
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    reply = pb.SelfPlayResponse()
    reply.CopyFrom(common)
    reply.games = sink.getvalue().to_pybytes()
    return reply


def _starts(games: Games) -> dict[str, pa.Array]:
    return {
        "start": pa.array([each.start for each in games.openings], pa.string()),
        "opening": pa.array([each.moves for each in games.openings], pa.list_(pa.string())),
    }


def _decisions(games: Games, with_diagnostics: bool) -> pa.Array:
    summaries, moves, _, diagnostics = games.report
    counts = summaries["pv_start"] - summaries["start"]
    # These are the places of the root actions, between which lie the principal variations.
    places = np.arange(counts.sum()) + (summaries["pv_start"] - counts.cumsum()).repeat(counts)
    fields = {
        "ply": pa.array(games.decisions["ply"]),
        "mover": pa.array(games.decisions["mover"].astype(np.int8)),
        "actions": _lists(counts, _texts(moves["action"][places], games.move_names)),
        "policy": _lists(counts, pa.array(moves["policy"][places])),
        "visits": _lists(counts, pa.array(moves["visits"][places])),
        "root_value": pa.array(summaries["root_value"]),
        "root_v_hat": _floats(summaries["root_v_hat"]),
        "model_version": _texts(games.decisions["version"], games.versions),
        "seed": pa.array(summaries["seed"]),
        "stop_reason": _texts(summaries["stop_reason"], _STOP_REASONS),
        **_fields(summaries, ("simulations", "network_calls", "max_depth")),
    }
    if games.observations is not None:
        fields["observation"] = pa.array(games.observations, pa.string())
    return _struct(
        fields | {"diagnostics": _diagnostics(diagnostics)} if with_diagnostics else fields
    )


def _diagnostics(diagnostics: Records) -> pa.Array:
    counts, fallbacks, tally = diagnostics["rounds"], diagnostics["fallback"], diagnostics["tally"]
    rounds = diagnostics["trace"][np.arange(MAX_ROUNDS) < counts[:, None]]
    columns = dict(zip(Round._fields, map(pa.array, rounds.T), strict=True))
    return _struct(
        {
            "stops": _struct(_fields(diagnostics["stops"])),
            "rounds": _lists(counts, _struct(columns)),
            "fallback_reason": _texts(fallbacks, ["", *FALLBACK_REASONS], is_null=fallbacks == 0),
            **_fields(tally),
            **{name: pa.array(tally[name].astype(FLOAT), pa.float64()) for name in _ROUNDED},
        }
    )


def _texts(
    codes: Ints, names: Sequence[str] | NDArray[Any], is_null: Bools | None = None
) -> pa.Array:
    """Return a dictionary array with only the names that are used, of which shogi has thousands."""
    is_used = np.bincount(codes) > 0
    used = np.flatnonzero(is_used)
    texts = (
        names[used] if isinstance(names, np.ndarray) else [names[code] for code in used.tolist()]
    )
    indices = pa.array((is_used.cumsum(dtype=INT) - 1).take(codes), mask=is_null)
    return pa.DictionaryArray.from_arrays(indices, pa.array(texts, pa.string()), safe=False)


def _floats(numbers: Floats) -> pa.Array:
    return pa.array(numbers, mask=np.isnan(numbers))


def _lists(counts: Ints, items: pa.Array) -> pa.Array:
    offsets = np.zeros(len(counts) + 1, INT)
    np.cumsum(counts, out=offsets[1:])
    return pa.ListArray.from_arrays(offsets, items)


def _fields(records: Records, names: Sequence[str] = ()) -> dict[str, pa.Array]:
    return {name: pa.array(records[name]) for name in names or records.dtype.names}


def _struct(fields: Mapping[str, pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))
