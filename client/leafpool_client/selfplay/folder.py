"""The folder of one run. Its shards are its whole state: a game is done once one holds it."""

import collections
import contextlib
import itertools
import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from leafpool_client.played_settings import comparable_settings
from leafpool_client.selfplay.batches import GameBatch
from leafpool_client.selfplay.diagnostics_csv import CSV_SOURCES, csv_header, csv_rows
from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.files import atomic_write, locked
from leafpool_client.selfplay.shards import EXPERIMENT_KEY, experiment_of, read_shard, write_shard
from leafpool_client.selfplay.table import games_table

DIAGNOSTICS_FILE = "games.search-diagnostics.csv"
HCPE3_FILE = "games.hcpe3"  # an export of the shards
FIRST_SEED_KEY = "leafpool.first_seed"
# A drawn first seed is a multiple of the most games that a run may have, so two runs do not
# overlap in part. Its 15 digits are as many as a spreadsheet keeps.
MAX_GAMES, FIRST_SEEDS = 10**7, 10**8
MAX_HELD_BYTES = 2**28  # Games with observations may fill this before there are enough for a shard.


@contextlib.contextmanager
def open_run(path: Path, experiment: Mapping[str, Any]) -> Iterator["RunFolder"]:
    """Begin or resume a run of `experiment` in `path`, and keep other runs out meanwhile."""
    with locked(path):
        yield RunFolder(path, experiment)


class RunFolder:
    def __init__(self, path: Path, experiment: Mapping[str, Any]) -> None:
        self.path = path
        self.shards = sorted(path.glob(f"shard-{'[0-9]' * 8}.parquet"))
        self.seeds: set[int] = set()  # of the games in them
        self._experiment = experiment
        last = int(self.shards[-1].stem.removeprefix("shard-")) if self.shards else -1
        self._numbers = itertools.count(last + 1)
        self._settings = ""  # as the server resolved them for the first game
        self._drawn_seed = 0

        # A kill can fall between a shard and its lines in the CSV file, so that is made anew.
        with atomic_write(path / DIAGNOSTICS_FILE) as lines:
            lines.write(csv_header())
            for shard in self.shards:
                table = read_shard(shard, ["settings", *CSV_SOURCES])
                begun = experiment_of(table)
                self._require_same(begun, experiment, "was begun with other settings")
                self._settings = table["settings"][0].as_py()
                self._drawn_seed = int(table.schema.metadata.get(FIRST_SEED_KEY.encode(), 0))
                self.seeds.update(table["seed"].to_numpy().tolist())
                lines.write(csv_rows(table))

    def own_first_seed(self) -> int:
        """Return the first seed for a run that was given none.

        A new folder draws it, and its shards keep it. One that was begun in another way has 0.
        """
        if not (self.shards or self._drawn_seed):
            self._drawn_seed = MAX_GAMES * (1 + secrets.randbelow(FIRST_SEEDS - 1))
        return self._drawn_seed

    def store(self, batches: Iterable[GameBatch], shard_games: int, shard_seconds: float) -> None:
        """Write `batches` as they come. If they fail, the games that came are still written."""
        held: collections.deque[GameBatch] = collections.deque()
        count, size, due = 0, 0, time.monotonic() + shard_seconds
        try:
            for batch in batches:
                self._check_settings(batch.setup.settings)
                held.append(batch)
                count, size = count + len(batch), size + batch.observation_bytes()
                due = due if size < MAX_HELD_BYTES else 0
                while count >= shard_games or (count and time.monotonic() >= due):
                    self._write(_take_games(held, shard_games))
                    count, size = max(0, count - shard_games), 0
                    due = time.monotonic() + shard_seconds
        finally:
            while rest := _take_games(held, shard_games):
                self._write(rest)

    def _write(self, batches: list[GameBatch]) -> None:
        table = games_table(batches)
        # The number is spent first, so that no shard after an interrupt can replace this one.
        shard = self.path / f"shard-{next(self._numbers):08}.parquet"
        drawn = {FIRST_SEED_KEY: str(self._drawn_seed)} if self._drawn_seed else {}
        write_shard(shard, table, {EXPERIMENT_KEY: json.dumps(self._experiment), **drawn})
        self.shards.append(shard)
        self.seeds.update(table["seed"].to_numpy().tolist())
        with (self.path / DIAGNOSTICS_FILE).open("ab") as lines:
            lines.write(csv_rows(table))

    def _check_settings(self, settings: str) -> None:
        self._settings = self._settings or settings
        if settings != self._settings:
            before, now = comparable_settings(self._settings, settings)
            self._require_same(before, now, "has games of a server with other defaults")

    def _require_same(self, before: Mapping[str, Any], now: Mapping[str, Any], what: str) -> None:
        if changes := changed_settings(before, now):
            raise SelfPlayError(f"{self.path} {what}: {changes}. Use another folder")


def changed_settings(before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    """Describe each difference, or return "" if there is none."""
    return "; ".join(
        f"{name} was {before.get(name, 'unset')} and is now {now.get(name, 'unset')}"
        for name in sorted(before.keys() | now.keys())
        if before.get(name) != now.get(name)
    )


def _take_games(held: collections.deque[GameBatch], count: int) -> list[GameBatch]:
    """Remove and return up to `count` games, so that an interrupt cannot write them twice."""
    taken = []
    while held and count:
        batch = held.popleft()
        if len(batch) > count:
            held.appendleft(batch[count:])
            batch = batch[:count]
        taken.append(batch)
        count -= len(batch)
    return taken
