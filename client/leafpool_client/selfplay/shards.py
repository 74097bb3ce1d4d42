"""Parquet files of whole games, one row each. `docs/selfplay.md` describes the format."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from leafpool_client.options import enum_names
from leafpool_client.selfplay.diagnostics import DIAGNOSTICS, game_diagnostics
from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.files import atomic_write
from leafpool_client.v1 import leafpool_pb2 as pb

FORMAT_VERSION = 1
VERSION_KEY = "leafpool.shard.version"


class Decision(TypedDict):
    """One training example. Its position is the game's `start` and its first `ply` moves."""

    ply: int
    mover: int
    actions: list[str]  # all that are legal; the next two lists run parallel to this one
    policy: list[float]  # the target
    visits: list[int]
    root_value: float
    root_v_hat: float | None  # None after a root shortcut
    outcome: float  # the game's result for `mover`
    model_version: str
    seed: int
    stop_reason: str
    fallback_reason: str | None


class Game(TypedDict):
    """One row of a shard, without its diagnostics."""

    game: str
    seed: int
    start: str
    moves: list[str]  # from `start` to the end, those of chance included
    winner: int | None
    value: float  # the result for player 0
    rule: str
    settings: str  # JSON, with every default filled in
    decisions: list[Decision]


def shard_paths(folder: Path) -> list[Path]:
    """The shards in `folder` and below it. Those of one run come oldest first."""
    return sorted(folder.rglob("*.parquet"))


def read_games(paths: Iterable[Path]) -> Iterator[Game]:
    """The games of these shards."""
    for path in paths:
        for batch in read_shard(path, list(Game.__annotations__)).to_batches(max_chunksize=256):
            yield from batch.to_pylist()


def read_shard(path: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """A shard as an Arrow table, once its format version has been checked."""
    try:
        with pq.ParquetFile(path) as file:
            version = (file.schema_arrow.metadata or {}).get(VERSION_KEY.encode(), b"").decode()
            if not version:
                raise SelfPlayError(f"{path} is not a Leafpool shard")
            if version != str(FORMAT_VERSION):
                raise SelfPlayError(
                    f"{path} has shard format {version}, and this release reads {FORMAT_VERSION}"
                )
            return file.read(columns)
    except (OSError, pa.ArrowInvalid) as error:
        raise SelfPlayError(f"cannot read {path}: {error}") from None


def write_shard(path: Path, table: pa.Table, metadata: Mapping[str, str] | None = None) -> None:
    """Write what `games_table` made. The file appears whole or not at all."""
    stamped = table.replace_schema_metadata({**(metadata or {}), VERSION_KEY: str(FORMAT_VERSION)})
    with atomic_write(path) as file:
        pq.write_table(stamped, file, compression="zstd")


def settings_json(game: pb.SelfPlayResponse) -> str:
    """What the server says that it played `game` with, in the form of a settings file."""
    return _settings_json(game.config.SerializeToString(), game.max_moves)


def games_table(games: Sequence[pb.SelfPlayResponse]) -> pa.Table:
    """One row for each game."""
    return pa.table(
        {
            "game": pa.array([game.position.game for game in games], pa.string()),
            "seed": pa.array([game.seed for game in games], pa.uint64()),
            "start": pa.array([game.position.start for game in games], pa.string()),
            "moves": _lists([game.position.moves for game in games], pa.string()),
            "winner": pa.array([_optional(game.outcome, "winner") for game in games], pa.int8()),
            "value": pa.array([game.outcome.value for game in games], pa.float32()),
            "rule": pa.array([game.outcome.rule for game in games], pa.string()),
            "settings": pa.array(map(settings_json, games), pa.string()),
            "decisions": _decisions(games),
            "diagnostics": pa.array(map(game_diagnostics, games), DIAGNOSTICS),
        }
    )


@functools.lru_cache(maxsize=16)  # games share their settings, and JSON is slow to make
def _settings_json(config: bytes, max_moves: int) -> str:
    message = pb.SearchConfig.FromString(config)
    algorithm = message.WhichOneof("algorithm") or "gumbel"
    settings: dict[str, Any] = {"algorithm": algorithm, "max_moves": max_moves}
    for field, value in getattr(message, algorithm).ListFields():
        settings[field.name] = enum_names(field.enum_type)[value] if field.enum_type else value
    return json.dumps(settings)


def _decisions(games: Sequence[pb.SelfPlayResponse]) -> pa.Array:
    decisions = [decision for game in games for decision in game.decisions]
    searches = [decision.search for decision in decisions]
    counts = [len(game.decisions) for game in games]
    movers = np.array([decision.mover for decision in decisions], np.int8)
    values = np.repeat(np.array([game.outcome.value for game in games], np.float32), counts)
    reasons = enum_names(pb.StopReason.DESCRIPTOR)
    fields = {
        "ply": pa.array([decision.ply for decision in decisions], pa.int32()),
        "mover": pa.array(movers),
        "actions": _lists([search.actions for search in searches], pa.string()),
        "policy": _lists([search.policy for search in searches], pa.float32()),
        "visits": _lists([search.visits for search in searches], pa.int32()),
        "root_value": pa.array([search.root_value for search in searches], pa.float32()),
        "root_v_hat": pa.array([_optional(s, "root_v_hat") for s in searches], pa.float32()),
        "outcome": pa.array(np.where(movers == 0, values, 0 - values)),  # a draw is not -0.0
        "model_version": pa.array([search.model_version for search in searches], pa.string()),
        "seed": pa.array([search.seed for search in searches], pa.uint64()),
        "stop_reason": pa.array([reasons[search.stop_reason] for search in searches], pa.string()),
        "fallback_reason": pa.array(
            [_optional(search.diagnostics, "fallback_reason") for search in searches], pa.string()
        ),
    }
    rows = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    return pa.ListArray.from_arrays(np.cumsum([0, *counts], dtype=np.int32), rows)


def _lists(rows: Iterable[Sequence[Any]], item: pa.DataType) -> pa.Array:
    # A slice of a repeated field is a list made in C; iterating over one is several times slower.
    return pa.array([row[:] for row in rows], pa.list_(item))


def _optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None
