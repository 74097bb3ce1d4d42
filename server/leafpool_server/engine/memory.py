"""The server's budget of jobs and of memory.

Memory is counted as the search threads really take it. When it runs short, the thread that notices
stops the others between their steps, and takes memory back from those who need it least.
"""

import contextlib
import math
import threading
from collections.abc import Sequence
from typing import Any

from leafpool_search import Game, InvalidInputError
from leafpool_search.core.job import Work
from leafpool_search.errors import OverloadedError
from leafpool_server.engine.eviction import drop_kept_trees, give_up_games, shrink_searches
from leafpool_server.engine.workload import Workload
from leafpool_server.machine import give_back_free_heap
from leafpool_server.settings import MEGABYTE

# All of these are shares of the budget. Pairs are for interactive and for background work.
TREE_LIMIT = 0.75  # A tree with limits may take this much.
ACCEPTED_LIMIT = (0.25, 0.125)  # Jobs may take this much before they have any tree.
EXPECTED_LIMIT = (0.75, 0.5)  # Queued searches start while the trees expected are within this.
GAMES_LIMIT = 0.5  # The records of self-play games keep this much when memory is short.
RECLAIM_FROM, RECLAIM_TO = 0.9, 0.75
MIN_GROWTH = 1 / 32  # After a reclaim that fell short, the next waits for this much more.


class Memory:
    """The event loop accepts and ends jobs, and search threads call the rest."""

    def __init__(self, max_jobs: int, max_bytes: int) -> None:
        self.max_jobs, self.max_bytes = max_jobs, max_bytes
        self.jobs = 0
        self.workloads: tuple[Workload, ...] = ()  # The event loop replaces it whole.
        self._accepted = [0, 0]  # These are the bytes of jobs, by `background`.
        self._reclaiming = threading.Lock()
        self._tolerated: dict[float, float] = {}  # This is by the limit that could not be met.

    @property
    def held_bytes(self) -> int:
        return sum(self._accepted) + sum([each.held_bytes for each in self.workloads])

    def budget(self, game: Game) -> int:
        """Return the memory that all of a game's trees may take, which its worker may limit."""
        return min(self.max_bytes, game.max_bytes)

    def accept(self, job: Work[Any], background: bool) -> None:
        """Count a job and the memory that it takes beside its trees, or raise its refusal."""
        if (size := job.expected_bytes) > self.max_bytes:
            raise InvalidInputError(
                f"this needs about {size // MEGABYTE} MB, which is over the server's "
                f"limit of {self.max_bytes // MEGABYTE} MB; ask for fewer simulations or positions"
            )
        if self.jobs >= self.max_jobs:
            raise OverloadedError(f"the queue of {self.max_jobs} jobs is full")
        accepted = self._accepted[background]
        if accepted and accepted + job.nbytes > ACCEPTED_LIMIT[background] * self.max_bytes:
            raise OverloadedError(f"the memory budget of {self.max_bytes // MEGABYTE} MB is full")
        self.jobs += 1
        self._accepted[background] += job.nbytes

    def end(self, jobs: int, size: int, background: bool) -> None:
        self.jobs -= jobs
        self._accepted[background] -= size

    def allowance(self, game: Game, background: bool, expected: int) -> int:
        """Return how many bytes of queued searches a share may start, beside those it `expected`.

        The shares of a priority have equal parts. Interactive work ignores what background work
        holds, since it can take that.
        """
        allowances = []
        for workloads, limit in self._scopes(game):
            shares = sum([each.scheduler.share_counts[background] for each in workloads])
            running = sum(
                [sum(each.scheduler.running_bytes[: 1 + background]) for each in workloads]
            )
            part = EXPECTED_LIMIT[background] * limit / max(shares, 1)
            allowances += [part - expected, TREE_LIMIT * limit - running]
        return int(min(allowances))

    def reclaim_if_full(self, game: Game) -> None:
        """Call this between a search thread's steps, without its lock."""
        for workloads, limit in self._scopes(game):
            if self._is_full(workloads, limit):
                with self._reclaiming, contextlib.ExitStack() as locks:
                    if self._is_full(workloads, limit):
                        for each in workloads:
                            locks.enter_context(each.lock)
                        self._reclaim(workloads, limit)

    def _scopes(self, game: Game) -> list[tuple[Sequence[Workload], int]]:
        scopes: list[tuple[Sequence[Workload], int]] = [(self.workloads, self.max_bytes)]
        if game.max_bytes < self.max_bytes:
            scopes.append(([each for each in self.workloads if each.game is game], game.max_bytes))
        return scopes

    def _resident(self, workloads: Sequence[Workload], limit: int) -> int:
        accepted = sum(self._accepted) if limit == self.max_bytes else 0
        return accepted + sum([each.resident_bytes for each in workloads])

    def _is_full(self, workloads: Sequence[Workload], limit: int) -> bool:
        if (resident := self._resident(workloads, limit)) <= RECLAIM_FROM * limit:
            self._tolerated.pop(limit, None)
            return False
        return resident > self._tolerated.get(limit, -math.inf)

    def _reclaim(self, workloads: Sequence[Workload], limit: int) -> None:
        interactive = sum([each.scheduler.running_bytes[False] for each in workloads])
        for_games = min(GAMES_LIMIT * limit, RECLAIM_TO * limit - interactive)
        while True:
            for each in workloads:
                each.trim()
            excess = self._resident(workloads, limit) - RECLAIM_TO * limit
            if excess <= 0 or not (
                drop_kept_trees(workloads, excess)
                or give_up_games(workloads, for_games)
                or shrink_searches(workloads, excess, int(RECLAIM_FROM * limit))
            ):
                break
        give_back_free_heap()
        self._tolerated[limit] = self._resident(workloads, limit) + MIN_GROWTH * limit
        for each in workloads:  # A search that was ended here may have been its thread's last.
            each.wake()
