"""Many searches of one game and algorithm, as one resumable state machine.

A driver repeats `admit`, `gather`, evaluate, `deliver` and `harvest`. It may gather again before
it delivers, since a search takes part in one wave at a time. A forest belongs to one thread.
"""

import abc
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from leafpool_search.compiled import (
    FLOAT,
    Bools,
    Floats,
    Ints,
    Record,
    Records,
    Words,
    grown,
    kernel,
)
from leafpool_search.config import SearchConfig
from leafpool_search.errors import EvaluationError, LeafpoolError
from leafpool_search.game import Game, Position
from leafpool_search.leaves import Evaluations, Leaves
from leafpool_search.priors import NOT_FINITE, is_finite
from leafpool_search.result import SearchResult, SearchStats, shortcut_result
from leafpool_search.seeds import fresh_seed

FREE, READY, WAITING, DONE = range(4)
NO_CEILING = 2**31

# The fields that start every algorithm's record of a search.
SEARCH_FIELDS: dict[str, Any] = {
    "seed": np.uint64,
    "phase": np.int8,
    "failed": np.bool_,
    "used_network": np.bool_,  # in the wave that is being delivered
    "pending": np.int32,  # leaves that the search is waiting for
    "root": np.int32,  # the slot of the root state
    **dict.fromkeys(SearchStats._fields, np.int32),
}

# A wave's offsets, logits and values, and which of its leaves were cached, if any
Answers: TypeAlias = tuple[Ints, Floats, Floats, Bools]
_NONE_CACHED = np.zeros(0, np.bool_)


class Job:
    """One search, from its request to its result."""

    __slots__ = ("config", "position", "result", "row", "seed")

    def __init__(self, position: Position, config: SearchConfig, seed: int | None = None) -> None:
        position.require_playable()
        config.require_searchable(position)
        self.position = position
        self.config = config
        self.seed = fresh_seed() if seed is None else seed
        self.result: SearchResult | LeafpoolError | None = None
        self.row: int | None = None  # its record in the forest, while it has one

    def answer(self) -> SearchResult:
        """The result of a job that has ended. Raises the error of one that failed."""
        if isinstance(self.result, LeafpoolError):
            raise self.result
        assert self.result is not None
        return self.result


@dataclass(slots=True)
class Wave:
    """Leaves that searches are waiting for."""

    leaves: Leaves
    rows: Ints  # for each leaf, the search that waits
    nodes: Ints  # where the evaluations go, in the forest's own terms
    left_out: bool  # some search was ready, and did not fit

    @staticmethod
    def empty(game: Game, left_out: bool = False) -> "Wave":
        no_rows = np.zeros(0, np.int32)
        return Wave(Leaves.empty(game.layout), no_rows, no_rows, left_out)


class Forest(abc.ABC):
    """The life cycle of searches. A subclass has the trees."""

    def __init__(self, game: Game, search_dtype: np.dtype[np.void]) -> None:
        self.game = game
        self._states = game.new_states()
        self._searches = np.zeros(0, search_dtype)
        self._jobs: dict[int, Job] = {}
        self._free_rows: list[int] = []
        self._shortcuts: list[Job] = []

    def __len__(self) -> int:
        """The number of jobs that were admitted and not yet harvested."""
        return len(self._jobs) + len(self._shortcuts)

    def admit(self, jobs: Sequence[Job]) -> None:
        searching = []
        for job in jobs:
            if shortcut := self.game.shortcut(job.position):
                job.result = shortcut_result(job.position, shortcut, job.seed)
                self._shortcuts.append(job)
            else:
                searching.append(job)
        if searching:
            rows = self._assign_rows(searching)
            seeds = np.array([job.seed for job in searching], np.uint64)
            self._plant(rows, seeds, searching)

    @abc.abstractmethod
    def gather(self, limit: int, ceiling: int = NO_CEILING) -> Wave:
        """Advance the ready searches in turn, until they want `limit` leaves.

        One search's leaves are never split, so a wave of one search may be over the limit.
        It waits for a later wave if it would be over `ceiling` too.
        """

    def deliver(self, wave: Wave, evaluations: Evaluations) -> None:
        leaves = wave.leaves
        logits = np.ascontiguousarray(evaluations.logits, FLOAT)
        values = np.ascontiguousarray(evaluations.values, FLOAT)
        cached: Bools = _NONE_CACHED
        if evaluations.cached is not None:
            cached = np.ascontiguousarray(evaluations.cached, np.bool_).reshape(wave.rows.shape)
        if logits.shape != leaves.actions.shape or values.shape != wave.rows.shape:
            raise EvaluationError("the evaluator must give a logit per action and a value per leaf")
        self._back_up(wave, (leaves.offsets, logits, values, cached), evaluations.auxiliary)

    def fail(self, wave: Wave, error: LeafpoolError) -> None:
        """End the searches that wait for `wave`, which will not be delivered."""
        for row in np.unique(wave.rows).tolist():
            self._searches["phase"][row] = READY
            self.cancel(self._jobs[row], error)

    def cancel(self, job: Job, error: LeafpoolError) -> None:
        """End `job` with `error`: now, or when the wave that it waits for comes back."""
        if job.row is not None:
            job.result = error
            search = self._searches[job.row]
            search["failed"] = True
            if search["phase"] == READY:
                search["phase"] = DONE

    def abandon(self) -> None:
        """Release the game's states of all searches. The forest is of no use afterwards."""
        self._states.release(self._searches["root"][list(self._jobs)].tolist())

    def harvest(self) -> list[Job]:
        """The jobs that have ended since the last call, each with its `result`."""
        ended, self._shortcuts = self._shortcuts, []
        rows = np.empty(len(self._jobs), np.int32)
        count, succeeded = _find_done(self._searches, rows)
        if count == 0:
            return ended
        rows = rows[:count]
        results = self._report(rows[:succeeded])
        self._cancel_failures()
        self._uproot(rows)
        freed = rows.tolist()
        self._free_rows += freed
        jobs = [self._jobs.pop(row) for row in freed]
        for job, result in itertools.zip_longest(jobs, results):
            job.row = None
            job.result = job.result or result or EvaluationError(NOT_FINITE)
        return ended + jobs

    def _cancel_failures(self) -> None:
        """End the searches in which the game has failed. Call it before they would go on."""
        for root, error in self._states.failures.items():
            owners = (self._searches["root"] == root) & (self._searches["phase"] != FREE)
            job = self._jobs[int(owners.argmax())]
            if job.result is None:
                self.cancel(job, error)

    def _assign_rows(self, jobs: Sequence[Job]) -> Ints:
        if len(self._free_rows) < len(jobs):
            before = len(self._searches)
            self._searches = grown(self._searches, len(self._jobs) + len(jobs))
            self._free_rows += reversed(range(before, len(self._searches)))
        rows = self._free_rows[-len(jobs) :]
        del self._free_rows[-len(jobs) :]
        for row, job in zip(rows, jobs, strict=True):
            job.row = row
            self._jobs[row] = job
        return np.array(rows, np.int32)

    @abc.abstractmethod
    def _plant(self, rows: Ints, seeds: Words, jobs: Sequence[Job]) -> None:
        """Start the records `rows`, each with `begin`, and load their roots."""

    @abc.abstractmethod
    def _back_up(self, wave: Wave, answers: Answers, auxiliary: Floats | None) -> None:
        """`count_and_check` the answers, use those that pass, and `resume` every search."""

    @abc.abstractmethod
    def _report(self, rows: Ints) -> list[SearchResult]:
        """The results of searches that have spent their budgets."""

    @abc.abstractmethod
    def _uproot(self, rows: Ints) -> None:
        """Free all that these searches hold, and make their phase `FREE`."""


@kernel
def begin(search: Record, seed: np.uint64) -> None:
    search.seed = seed
    search.phase = READY
    search.failed = search.used_network = False
    search.pending = search.simulations = search.collisions = search.max_depth = 0
    search.network_calls = search.network_evaluations = search.cache_hits = 0


@kernel
def resume(search: Record, spent: bool) -> None:
    """Move on a search that may have had the last thing that it was waiting for."""
    if search.pending == 0:
        search.phase = DONE if spent or search.failed else READY


@kernel
def count_and_check(searches: Records, rows: Ints, answers: Answers) -> None:
    """Add to each search's statistics, and fail it if an answer is not finite."""
    offsets, logits, values, cached = answers
    for leaf, row in enumerate(rows):
        search, hit = searches[row], leaf < len(cached) and cached[leaf]
        search.failed |= not is_finite(logits[offsets[leaf] : offsets[leaf + 1]], values[leaf])
        search.cache_hits += hit
        search.network_evaluations += not hit
        search.used_network |= not hit
    for row in rows:
        searches[row].network_calls += searches[row].used_network
        searches[row].used_network = False


@kernel
def _find_done(searches: Records, rows: Ints) -> tuple[int, int]:
    """List the searches that are done, the failed ones last. Counts all, then the others."""
    count = succeeded = 0
    for row, search in enumerate(searches):
        if search.phase == DONE:
            rows[count] = row
            if not search.failed:
                rows[count], rows[succeeded] = rows[succeeded], row
                succeeded += 1
            count += 1
    return count, succeeded
