"""The self-play jobs of a forest: how many games each has under way, and when they are sent."""

import collections
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from leafpool_search.compiled import INT, WORD, Ints
from leafpool_search.core.forest import Forest
from leafpool_search.core.report import MOVE
from leafpool_search.errors import LeafpoolError
from leafpool_search.plugin.live_store import LostGameError
from leafpool_search.selfplay.game_log import GameLog
from leafpool_search.selfplay.job import SelfPlayJob
from leafpool_search.selfplay.running_games import RunningGames

# Finished games wait for company until they are this share of their job's, or for this long.
SENT_TOGETHER, MAX_WAIT_SECONDS = 1 / 8, 0.05
MAX_SENT_ACTIONS = 2**17  # The games that are sent together have about this many root actions.
MIN_BUDGET_PER_SENT_ACTION = 4096  # A message is copied many times, outside the memory budget.
# A live game that fails begins again, unless its job's failures pass this number and this share of
# its games. One that is lost with its worker does too, unless that has happened to it this often.
MAX_FAILURES, MAX_FAILED_SHARE, MAX_LOSSES = 2, 0.02, 8

_log = logging.getLogger(__name__)


@dataclass
class _Progress:
    """How far a job has got."""

    share: int
    max_games: int  # This falls when games are given up, and rises again as others are sent.
    rows: set[int] = field(default_factory=set)
    finished: list[int] = field(default_factory=list)  # These rows hold games that are not sent.
    sent: int = 0
    sent_at: float = 0.0
    work: tuple[int, ...] = ()  # This is what `_work_done` gave at `checked_at`.
    checked_at: float = 0.0
    failures: int = 0
    losses: collections.Counter[int] = field(default_factory=collections.Counter)  # by seed

    def row_array(self) -> Ints:
        return np.array(list(self.rows), INT)


class SelfPlay:
    """Call `take_finished` before each `gather` of the forest, since it also plays the moves."""

    def __init__(self, forest: Forest, version: str) -> None:
        self.forest, self.log = forest, GameLog(forest)
        self.jobs: dict[SelfPlayJob, _Progress] = {}
        self._games = RunningGames(forest, self.log, version, self._note_finished)

    @property
    def has_unsent_games(self) -> bool:
        return any(progress.finished for progress in self.jobs.values())

    def admit(self, job: SelfPlayJob, share: int) -> None:
        """Queue the first games of `job`, which start with the forest's `start_queued`."""
        self.jobs[job] = progress = _Progress(share, job.parallel_games)
        self._begin_games(job)
        progress.work, progress.checked_at = self._work_done(progress), time.monotonic()

    def use_model(self, version: str, share_of: Callable[[SelfPlayJob], int]) -> None:
        """Have the next move of every game searched with a new model, in these shares."""
        self._games.versions.append(version)
        for job, progress in self.jobs.items():
            progress.share = share_of(job)
            self._games.move_to_share(progress.row_array(), progress.share)

    def give_up_games(self, fraction: float) -> bool:
        """Free this fraction of each job's records, and return whether any game was given up.

        The shortest games go first, and are played again from their seeds. Each job keeps one.
        """
        before = len(self.forest.owners)
        for job, progress in self.jobs.items():
            rows = progress.row_array()
            order = np.argsort(sizes := self.log.sizes(rows))
            count = 1 + int(np.searchsorted(sizes[order].cumsum(), fraction * sizes.sum()))
            if not len(rows := rows[order[: min(count, len(rows) - 1)]]):
                continue
            job.seeds.extendleft(self._games.seeds(rows).tolist())
            progress.rows.difference_update(rows.tolist())
            progress.finished = [row for row in progress.finished if row in progress.rows]
            progress.max_games = len(progress.rows)
            self.forest.requeue(rows)  # They wait for no leaves after this.
            self._games.remove(rows)
        return len(self.forest.owners) < before

    def take_finished(self) -> list[SelfPlayJob]:
        """Hand over the games that are due, and return the jobs that have ended."""
        if not self.jobs:
            return []
        self._games.advance()
        ended, now = [], time.monotonic()
        for job, progress in self.jobs.items():
            self._replace_failed_games(job, progress)
            if job.result is None and progress.finished:
                enough = len(progress.finished) >= SENT_TOGETHER * len(progress.rows)
                due = enough or now >= progress.sent_at + MAX_WAIT_SECONDS
                if due and job.credit.acquire(blocking=False):
                    self._send(job, progress)
                    progress.sent_at = now
                    progress.max_games = min(progress.max_games + 1, job.parallel_games)
                    self._begin_games(job)
                    self._replace_failed_games(job, progress)
            if job.result is not None or not progress.rows:
                ended.append(job)
            elif now >= progress.checked_at + job.progress_seconds:
                before, progress.work = progress.work, self._work_done(progress)
                progress.checked_at = now
                if progress.work != before:
                    job.on_progress()
        for job in ended:
            progress = self.jobs.pop(job)
            rows = progress.row_array()
            if isinstance(job.result, LeafpoolError):
                self.forest.abort(rows, job.result)
            job.result = job.result or progress.sent
            self._games.remove(rows)
        return ended

    def _replace_failed_games(self, job: SelfPlayJob, progress: _Progress) -> None:
        """Begin a job's failed live games again, since another attempt goes another way."""
        forest, name = self.forest, self.forest.game.name
        while job.result is not None and forest.game.is_live:
            rows = progress.row_array()
            rows = rows[forest.searches["failed"][rows]]
            errors = list(map(forest.states.failures.get, forest.searches["origin"][rows].tolist()))
            if None in errors or job.result not in errors:  # The game's rules are not the cause.
                return
            seeds = self._games.seeds(rows).tolist()
            for seed, error in zip(seeds, errors, strict=True):
                if isinstance(error, LostGameError):
                    progress.losses[seed] += 1
                    gives_up = progress.losses[seed] > MAX_LOSSES
                else:
                    progress.failures += 1
                    gives_up = progress.failures > MAX_FAILURES + MAX_FAILED_SHARE * progress.sent
                if gives_up:
                    job.result, job.failed_seed = error, seed
                    return
            for cause, count in collections.Counter(map(str, errors)).items():
                _log.warning("self-play of %s begins %d of its games again: %s", name, count, cause)
            job.result = job.failed_seed = None
            job.seeds.extendleft(seeds)
            progress.rows.difference_update(rows.tolist())
            self._games.remove(rows)
            self._begin_games(job)

    def _work_done(self, progress: _Progress) -> tuple[int, ...]:
        """Return counts that change with each step of a job, even within one long search."""
        if not progress.rows:
            return ()
        return progress.sent, *self._games.work_done(progress.row_array())

    def _begin_games(self, job: SelfPlayJob) -> None:
        progress, seeds = self.jobs[job], []
        with contextlib.suppress(IndexError):  # Another thread may take the last seed.
            for _ in range(progress.max_games - len(progress.rows)):
                seeds.append(job.seeds.popleft())  # noqa: PERF401 (those taken must be kept)
        if seeds:
            rows = self._games.begin(job, np.array(seeds, WORD), progress.share)
            progress.rows.update(rows.tolist())

    def _note_finished(self, rows: Ints) -> None:
        for row in rows.tolist():
            self.jobs[self.forest.owners[row]].finished.append(row)

    def _send(self, job: SelfPlayJob, progress: _Progress) -> None:
        rows = np.array(progress.finished, INT)
        affordable = self.forest.max_bytes // MIN_BUDGET_PER_SENT_ACTION or MAX_SENT_ACTIONS
        actions = self.log.actions.lengths(rows).cumsum()
        if self.forest.game.is_live:  # Observations count as actions of the same size.
            actions = self.log.sizes(rows).cumsum() // MOVE.itemsize
        count = 1 + int(np.searchsorted(actions, min(affordable, MAX_SENT_ACTIONS)))
        rows, progress.finished = rows[:count], progress.finished[count:]
        progress.rows.difference_update(rows.tolist())
        progress.sent += len(rows)
        job.on_games(job, self._games.take(rows))
