"""Parquet files of whole games, one row each. `docs/selfplay.md` describes the format."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.files import atomic_write

FORMAT_VERSION = 3  # Only live games need it, whose moves an older reader would try to replay.
REPLAYED_VERSION = 2
VERSION_KEY = "leafpool.shard.version"
EXPERIMENT_KEY = "leafpool.experiment"
ROW_GROUP_DECISIONS = 8000  # A reader that streams holds one row group at a time.
ROW_GROUP_OBSERVATION_BYTES = 2**24
_VERSIONS = [str(version) for version in range(1, FORMAT_VERSION + 1)]
_NEW_IN_VERSION_2 = pa.field("would_resign", pa.int8())


class Decision(TypedDict):
    """One training example. Its position is the game's `start` and its first `ply` moves.

    In a live game it is the `observation` instead, as a `start` with no moves.
    """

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
    observation: NotRequired[str]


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
    would_resign: int | None  # in a game that was played out, the first who would have resigned
    lead: NotRequired[float | None]  # player 0's at the end of a live game


def shard_paths(folder: str | os.PathLike[str]) -> list[Path]:
    """The shards in `folder` and below it. Those of one run come oldest first.

    A folder that does not exist has none, since a reader may start before the run does.
    """
    return sorted(Path(folder).rglob("*.parquet"))


def read_games(paths: Iterable[str | os.PathLike[str]] | os.PathLike[str]) -> Iterator[Game]:
    """The games of these shards, or of this one."""
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for batch in read_shard(path, list(Game.__annotations__)).to_batches(max_chunksize=256):
            yield from batch.to_pylist()


def read_shard(path: str | os.PathLike[str], columns: Sequence[str] | None = None) -> pa.Table:
    """A shard of any format version as an Arrow table. A column that it is too old for is null."""
    try:
        with pq.ParquetFile(os.fspath(path)) as file:
            version = (file.schema_arrow.metadata or {}).get(VERSION_KEY.encode(), b"").decode()
            if not version:
                raise SelfPlayError(f"{path} is not a Leafpool shard")
            if version not in _VERSIONS:
                raise SelfPlayError(
                    f"{path} has shard format {version}, "
                    f"and this release reads 1 to {FORMAT_VERSION}"
                )
            table, new = file.read(columns), _NEW_IN_VERSION_2
    except (OSError, pa.ArrowInvalid) as error:
        raise SelfPlayError(f"cannot read {path}: {error}") from None
    if version == "1" and (columns is None or new.name in columns):
        table = table.append_column(new, pa.nulls(len(table), new.type))
    return table


def has_observations(decisions: pa.ListType) -> bool:
    """Whether a `decisions` column of this type is that of live games."""
    return bool(decisions.value_type.get_field_index("observation") >= 0)


def experiment_of(shard: pa.Table) -> dict[str, Any]:
    """The settings that were asked for in the run that wrote `shard`."""
    return dict(json.loads(shard.schema.metadata.get(EXPERIMENT_KEY.encode(), "{}")))


def write_shard(path: Path, table: pa.Table, metadata: Mapping[str, str] | None = None) -> None:
    """Write what `games_table` made. The file appears whole or not at all."""
    version = FORMAT_VERSION if has_observations(table["decisions"].type) else REPLAYED_VERSION
    stamped = table.replace_schema_metadata({**(metadata or {}), VERSION_KEY: str(version)})
    with (
        atomic_write(path) as file,
        pq.ParquetWriter(file, stamped.schema, compression="zstd") as writer,
    ):
        for first, end in itertools.pairwise(_row_group_bounds(table)):
            writer.write_table(stamped[first:end])


def _row_group_bounds(table: pa.Table) -> list[int]:
    """Cut the games into parts of about the same number of decisions."""
    counts = pc.list_value_length(table["decisions"]).to_numpy()
    groups = max(1, round(counts.sum() / ROW_GROUP_DECISIONS))
    if has_observations(table["decisions"].type):
        groups = max(groups, round(table["decisions"].nbytes / ROW_GROUP_OBSERVATION_BYTES))
    cuts = np.searchsorted(counts.cumsum(), np.arange(1, groups) * counts.sum() / groups) + 1
    return sorted({0, *cuts.tolist(), len(table)})
