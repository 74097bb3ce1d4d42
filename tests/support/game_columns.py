"""The columns of `SelfPlayResponse.games`, made plainly and slowly from ordinary replies."""

import pyarrow as pa

from leafpool_client.options import enum_names
from leafpool_client.selfplay import read_batch
from leafpool_client.v1 import leafpool_pb2 as pb

TEXT = pa.dictionary(pa.int32(), pa.string())
STOPS = [field.name for field in pb.IsmctsDiagnostics.Stops.DESCRIPTOR.fields]
ROUND = [field.name for field in pb.IsmctsDiagnostics.Round.DESCRIPTOR.fields]
NUMBERS = {
    field.name: pa.float64() if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE) else pa.int64()
    for field in pb.IsmctsDiagnostics.DESCRIPTOR.fields
    if field.name not in ("stops", "rounds", "fallback_reason")
}
DIAGNOSTICS = {
    "stops": pa.struct(dict.fromkeys(STOPS, pa.int32())),
    "rounds": pa.list_(pa.struct(dict.fromkeys(ROUND, pa.int32()))),
    "fallback_reason": TEXT,
    **NUMBERS,
}
DECISION = {
    "ply": pa.int32(),
    "mover": pa.int8(),
    "actions": pa.list_(TEXT),
    "policy": pa.list_(pa.float32()),
    "visits": pa.list_(pa.int32()),
    "root_value": pa.float32(),
    "root_v_hat": pa.float32(),
    "model_version": TEXT,
    "seed": pa.uint64(),
    "stop_reason": TEXT,
    "simulations": pa.int32(),
    "network_calls": pa.int32(),
    "max_depth": pa.int32(),
}


def games_schema(ismcts):
    decision = DECISION | ({"diagnostics": pa.struct(DIAGNOSTICS)} if ismcts else {})
    return pa.schema(
        {
            "seed": pa.uint64(),
            "moves": pa.list_(TEXT),
            "winner": pa.int8(),
            "value": pa.float32(),
            "rule": TEXT,
            "decisions": pa.list_(pa.struct(decision)),
            "would_resign": pa.int8(),
        }
    )


def game_columns(games, opening=()):
    """Return the record batch of `games`, which all began with the moves `opening`.

    Dictionaries may differ between equal batches, so compare `schema` and `to_pylist()`.
    """
    ismcts = games[0].config.HasField("ismcts")
    rows = [
        {
            "seed": game.seed,
            "moves": game.position.moves[len(opening) :],
            "winner": _optional(game.outcome, "winner"),
            "value": game.outcome.value,
            "rule": game.outcome.rule,
            "decisions": [_decision(decision, ismcts) for decision in game.decisions],
            "would_resign": _optional(game, "would_resign"),
        }
        for game in games
    ]
    return pa.RecordBatch.from_pylist(rows, games_schema(ismcts))


def columns_reply(games, opening=()):
    """Return the one reply that holds `games` for a request with `columns`."""
    first, batch, sink = games[0], game_columns(games, opening), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return pb.SelfPlayResponse(
        position=pb.Position(game=first.position.game, start=first.position.start, moves=opening),
        config=first.config,
        max_moves=first.max_moves,
        games=sink.getvalue().to_pybytes(),
    )


def batch_of(*games, opening=()):
    """Return `games` as the fleet gives them to a run's folder."""
    return read_batch(columns_reply(games, opening))


def _decision(decision, ismcts):
    search = decision.search
    row = {
        "ply": decision.ply,
        "mover": decision.mover,
        "actions": list(search.actions),
        "policy": list(search.policy),
        "visits": list(search.visits),
        "root_value": search.root_value,
        "root_v_hat": _optional(search, "root_v_hat"),
        "model_version": search.model_version,
        "seed": search.seed,
        "stop_reason": enum_names(pb.StopReason.DESCRIPTOR)[search.stop_reason],
        **_fields(search.stats, ("simulations", "network_calls", "max_depth")),
    }
    if ismcts:
        row["diagnostics"] = {
            "stops": _fields(search.diagnostics.stops, STOPS),
            "rounds": [_fields(each, ROUND) for each in search.diagnostics.rounds],
            "fallback_reason": _optional(search.diagnostics, "fallback_reason"),
            **_fields(search.diagnostics, NUMBERS),
        }
    return row


def _fields(message, names):
    return {name: getattr(message, name) for name in names}


def _optional(message, name):
    return getattr(message, name) if message.HasField(name) else None
