"""Refreshes the targets in a folder of shards. Each notes that it is done, so a run resumes."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from leafpool_client.errors import ServiceError, UnavailableError
from leafpool_client.selfplay.diagnostics_csv import CSV_SOURCES, csv_header, csv_rows
from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.files import atomic_write, locked
from leafpool_client.selfplay.folder import DIAGNOSTICS_FILE, HCPE3_FILE
from leafpool_client.selfplay.hcpe3 import write_hcpe3
from leafpool_client.selfplay.reanalyser import Reanalyser, Sample
from leafpool_client.selfplay.shards import (
    EXPERIMENT_KEY,
    experiment_of,
    read_games,
    read_shard,
    shard_paths,
    write_shard,
)
from leafpool_client.v1 import leafpool_pb2 as pb

REANALYSIS_KEY = "leafpool.reanalysis"
_THE_GAMES = ["game", "seed", "start", "moves"]


@contextlib.contextmanager
def open_reanalysis(source: Path, target: Path) -> Iterator["Reanalysis"]:
    """Begin or resume in `target`, which may be `source`, and keep other runs out of it."""
    if not (shards := shard_paths(source)):
        raise SelfPlayError(f"there is no shard in {source}")
    one, other = source.resolve(), target.resolve()
    if one != other and (one.is_relative_to(other) or other.is_relative_to(one)):
        raise SelfPlayError(f"one of {source} and {target} is in the other, so games would repeat")
    with locked(target):
        yield Reanalysis(source, target, shards, in_place=one == other)


class Reanalysis:
    def __init__(self, source: Path, target: Path, shards: Sequence[Path], in_place: bool) -> None:
        self._source, self._target, self._in_place = source, target, in_place
        self.shards = shards
        self.done = 0  # This counts the shards that were searched, or needed no search.
        games = {
            game for path in shards for game in read_shard(path, ["game"])["game"].unique().tolist()
        }
        if len(games) != 1:
            raise SelfPlayError(f"{source} must hold one game, not {sorted(games)}")
        self.game: str = games.pop()

    def sample(self) -> Sample:
        """Return the first decision."""
        for game in read_games(self.shards):
            for decision in game["decisions"]:
                start = pb.Position(game=game["game"], start=game["start"])
                if "observation" in decision:
                    return Sample(
                        pb.Position(game=start.game, start=decision["observation"]), start
                    )
                start.moves[:] = game["moves"][: decision["ply"]]
                return Sample(start, start)
        raise SelfPlayError(f"there is no decision in {self._source}")

    def run(self, searcher: Reanalyser, precision: str, on_work: Callable[[int], object]) -> None:
        """Refresh each shard that this version, at this `precision`, has not refreshed yet.

        `on_work` is called as the run advances, with the decisions searched since its last call.
        """
        mark = json.dumps({"model_version": searcher.version, "precision": precision})
        by_folder = sorted(self.shards, key=lambda path: path.parent)
        for parent, shards in itertools.groupby(by_folder, lambda path: path.parent):
            folder = self._target / parent.relative_to(self._source)
            with contextlib.nullcontext() if parent == self._source else locked(folder):
                for path in shards:
                    self._refresh(path, folder / path.name, searcher, mark, on_work)
                    self.done += 1
                    on_work(0)
                _write_exports(folder, with_hcpe3=(parent / HCPE3_FILE).exists())

    def _refresh(
        self,
        source: Path,
        target: Path,
        searcher: Reanalyser,
        mark: str,
        on_work: Callable[[int], object],
    ) -> None:
        games = read_shard(source, [*_THE_GAMES, "settings"])
        settings = searcher.settings(games)
        if target.exists():
            there = read_shard(target, [*_THE_GAMES, "settings"])
            its_mark = _metadata(there).get(REANALYSIS_KEY)
            is_of_source = its_mark and all(there[name] == games[name] for name in _THE_GAMES)
            if not (self._in_place or is_of_source):
                raise SelfPlayError(f"{target} is no reanalysis of {source}. Use another folder")
            if its_mark == mark and there["settings"].to_pylist() == settings:
                return
        metadata = {**_metadata(games), REANALYSIS_KEY: mark}
        if settings != games["settings"].to_pylist():
            # So self-play refuses to add games with the old settings to this folder.
            metadata[EXPERIMENT_KEY] = json.dumps({**experiment_of(games), **searcher.changes})
        try:
            shard = searcher.refresh(read_shard(source), on_work)
        except UnavailableError:
            raise
        except (SelfPlayError, ServiceError) as error:
            raise SelfPlayError(f"{source}: {error}") from None
        # If the run is killed, this file is missing rather than out of date.
        (target.parent / DIAGNOSTICS_FILE).unlink(missing_ok=True)
        write_shard(target, shard, metadata)


def _metadata(shard: pa.Table) -> dict[str, str]:
    return {key.decode(): value.decode() for key, value in shard.schema.metadata.items()}


def _write_exports(folder: Path, with_hcpe3: bool) -> None:
    shards = sorted(folder.glob("*.parquet"))
    with atomic_write(folder / DIAGNOSTICS_FILE) as lines:
        lines.write(csv_header())
        lines.writelines(csv_rows(read_shard(shard, CSV_SOURCES)) for shard in shards)
    if with_hcpe3:
        write_hcpe3(folder / HCPE3_FILE, read_games(shards))
