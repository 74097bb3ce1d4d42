"""Parquet files of whole games, one row each. `docs/selfplay.md` describes the format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

import pyarrow as pa
import pyarrow.parquet as pq

from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.files import atomic_write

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
