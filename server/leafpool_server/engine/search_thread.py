"""A thread that owns forests, and turns their searches into batches and results."""

import contextlib
import functools
import logging
import queue
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from leafpool_search import Game, LeafpoolError
from leafpool_search.algorithms import new_forest
from leafpool_search.core.config import SearchConfig
from leafpool_search.core.drive import drive
from leafpool_search.core.forest import Forest
from leafpool_search.core.job import Job, Work
from leafpool_search.core.runner import Runner
from leafpool_search.selfplay import SelfPlay, SelfPlayJob
from leafpool_server.engine.batch_queue import Batch, BatchQueue
from leafpool_server.engine.evaluations import EvaluationJob, EvaluationQueue
from leafpool_server.engine.memory import Memory, Usage
from leafpool_server.engine.scheduler import Scheduler, Share
from leafpool_server.metrics import EngineMetrics
from leafpool_server.settings import MEGABYTE

logger = logging.getLogger(__name__)

MAX_BATCHES_IN_FLIGHT = 2  # The model runs one, and finds the other ready afterwards.
POLL_SECONDS = 0.02  # It looks this often whether memory has come free, or games can be sent.
KEEP_SECONDS = 600  # A tree is kept this long for the next search with its key.
MAX_IDLE_BYTES = 64 * MEGABYTE  # An idle thread keeps this much freed memory for its next jobs.
MIN_WAVES_IN_BUDGET = 64  # Memory is checked between waves, so none may take much of it.


@dataclass(slots=True, eq=False)
class Order:
    """The jobs of one call that one thread runs."""

    jobs: Sequence[Work[Any]]
    background: bool
    client: Hashable
    placed_at: float
    unfinished: int


class SearchThread:
    """Other threads `post` calls of its public methods to it.

    It holds `lock` while it uses its forests, and so not while it waits or runs the model.
    """

    def __init__(
        self,
        game: Game,
        batches: BatchQueue,
        memory: Memory,
        metrics: EngineMetrics,
        on_complete: Callable[[list[Order]], object],
    ) -> None:
        self.game, self.lock, self.usage = game, threading.Lock(), Usage()
        self._memory, self._metrics, self._on_complete = memory, metrics, on_complete
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self.post = self._inbox.put
        self._queues = [batches]  # New jobs use the last. The others finish what they have.
        self._scheduler = Scheduler()
        # There is one forest for each algorithm, by the class of its config.
        self._runners: dict[type[SearchConfig], Runner] = {}
        self._self_plays: dict[type[SearchConfig], SelfPlay] = {}
        self._evaluations: dict[type, EvaluationQueue[Any]] = {}
        self._memory_users: list[Forest | SelfPlay] = []
        self._job_holders: list[Runner | SelfPlay | EvaluationQueue[Any]] = []
        self._arrivals: list[Order] = []
        self._order_of: dict[Work[Any], Order] = {}
        self._in_flight: list[Batch] = []
        self._jobs_under_way = 0
        self._running, self._is_idle, self._has_queued = True, True, False

    def serve(self) -> Exception | None:
        """Run until `halt`, and return the exception that ended the thread early, if one did."""
        try:
            drive(self._settle, self._gather, self._evaluate)
            for batches in self._queues:
                batches.release()
        except Exception as error:
            logger.exception("the engine of %s has failed", self.game.name)
            return error
        finally:
            with self.lock:
                self._runners, self._self_plays = {}, {}
                self._memory_users, self.usage = [], Usage()
            self._metrics.under_way(-self._jobs_under_way)
        return None

    def receive(self, order: Order) -> None:
        self._arrivals.append(order)

    def cancel(self, order: Order, error: LeafpoolError) -> None:
        self._admit()
        for runner in self._runners.values():
            runner.cancel([job for job in order.jobs if isinstance(job, Job)], error)
        for job in order.jobs:
            if isinstance(job, SelfPlayJob):
                job.result = job.result or error
            elif isinstance(job, EvaluationJob):
                self._evaluations[type(job)].end(job, error)

    def stop(self, jobs: Sequence[Job] | None = None) -> None:
        """Have these searches, or else all, answer now if they have limits."""
        self._admit()
        for runner in self._runners.values():
            runner.stop(jobs or [job for job in self._order_of if isinstance(job, Job)])

    def use_model(self, batches: BatchQueue) -> None:
        self._admit()
        self._queues.append(batches)
        for runner in self._runners.values():
            runner.forget_trees()
        for self_play in self._self_plays.values():
            self_play.use_model(batches.model.version, lambda job: self._share(self._order_of[job]))

    def halt(self) -> None:
        self._running = False

    def wake(self) -> None:
        """Have the thread take another step. Any thread may call this directly."""
        self.post(_nothing)

    # `Memory` may call these four from any thread that holds the lock.

    @property
    def runners(self) -> list[Runner]:
        return list(self._runners.values())

    @property
    def self_plays(self) -> list[SelfPlay]:
        return list(self._self_plays.values())

    def background_shares(self) -> list[int]:
        return [each.number for share, each in self._scheduler.accounts.items() if share.background]

    def trim(self) -> None:
        for part in self._memory_users:
            part.trim()
        self._measure()

    # These are the three steps of `drive`.

    def _settle(self) -> bool:
        messages = self._wait() if self._is_idle else []
        with self.lock:
            started_at = time.perf_counter()
            for message in messages + [self._inbox.get() for _ in range(self._inbox.qsize())]:
                message()
            self._admit()
            for batch in [each for each in self._in_flight if each.answer]:
                self._in_flight.remove(batch)
                batch.deliver()
            if self._has_queued:
                self._survey()
                self._start_queued()
            self._complete()
            self._measure()
            self._metrics.worked(time.perf_counter() - started_at)
        self._memory.reclaim_if_full(self.game)
        return self._running

    def _gather(self) -> list[tuple[Batch, bool]] | None:
        """Return the next batches, each with whether more work waits behind it."""
        with self.lock:
            started_at, gathered = time.perf_counter(), []
            self._survey()
            self._is_idle = True
            for batches in self._queues:
                in_flight = sum([batch.queue is batches for batch in self._in_flight])
                if in_flight >= MAX_BATCHES_IN_FLIGHT:
                    continue
                if plan := self._scheduler.plan(batches, in_flight > 0, self._max_leaves()):
                    self._is_idle = False
                    new = batches.look_up(
                        plan.waves, plan.simulations, plan.background, plan.left_out
                    )
                    gathered += [(batch, plan.left_out or in_flight > 0) for batch in new]
            if self._is_idle and self._has_queued:  # What has just ended may have made room.
                self._is_idle = not self._start_queued()
            self._release_old_models()
            self._metrics.worked(time.perf_counter() - started_at)
        return gathered or None

    def _evaluate(self, gathered: list[tuple[Batch, bool]]) -> None:
        for batch, has_other_work in gathered:
            self._in_flight.append(batch)
            batch.queue.evaluate(batch, has_other_work, self.wake)

    def _wait(self) -> list[Callable[[], object]]:
        """Return the next message, or none once it is time to look at something else."""
        with self.lock:
            unsent = any(each.has_unsent_games for each in self._self_plays.values())
            timeout = POLL_SECONDS if unsent or self._has_queued else KEEP_SECONDS
            for runner in self._runners.values():
                timeout = min(timeout, runner.expire_trees(KEEP_SECONDS))
            self._measure()
            if not self._order_of and self.usage.resident - self.usage.held > MAX_IDLE_BYTES:
                self.trim()
        with contextlib.suppress(queue.Empty):
            return [self._inbox.get(timeout=timeout)]
        return []

    def _admit(self) -> None:
        if not self._arrivals:
            return
        orders, self._arrivals = self._arrivals, []
        searches: dict[tuple[Runner, int, bool], list[Job]] = {}
        for order in orders:
            self._order_of.update(dict.fromkeys(order.jobs, order))
            share = self._share(order)
            # A player's search starts at once. Memory is taken from others if it runs short.
            queued = order.background or order.client is not None
            for job in order.jobs:
                if isinstance(job, Job):
                    searches.setdefault((self._runner(job.config), share, queued), []).append(job)
                elif isinstance(job, SelfPlayJob):
                    self._self_play(job.config).admit(job, share)
                elif isinstance(job, EvaluationJob):
                    self._evaluation_queue(job).admit(job, share)
            self._has_queued |= queued
        for (runner, share, queued), jobs in searches.items():
            runner.admit(jobs, share, queued)
        now = time.perf_counter()
        self._metrics.admitted([now - order.placed_at for order in orders])

    def _start_queued(self) -> bool:
        forests = [runner.forest for runner in self._runners.values()]
        allowance = functools.partial(self._memory.allowance, self.game)
        return self._scheduler.start_queued(forests, allowance)

    def _complete(self) -> None:
        complete = []
        for part in self._job_holders:
            for job in part.take_finished():
                order = self._order_of.pop(job)
                order.unfinished -= 1
                if not order.unfinished:
                    complete.append(order)
        if complete:
            self._on_complete(complete)

    def _survey(self) -> None:
        playing = [
            each.share for games in self._self_plays.values() for each in games.jobs.values()
        ]
        self._scheduler.survey(playing)
        running, shares, jobs, queued = [0, 0], [0, 0], 0, 0
        for share, account in self._scheduler.accounts.items():
            running[share.background] += account.load.held_bytes
            shares[share.background] += 1
            jobs, queued = jobs + account.load.jobs, queued + account.load.queued
        self.usage.running, self.usage.shares, self._has_queued = running, shares, queued > 0
        if jobs != self._jobs_under_way:
            self._metrics.under_way(jobs - self._jobs_under_way)
            self._jobs_under_way = jobs

    def _measure(self) -> None:
        self.usage.resident = sum([part.resident_bytes for part in self._memory_users])
        self.usage.held = sum([part.held_bytes for part in self._memory_users])

    def _max_leaves(self) -> int:
        leaf_bytes = max([runner.forest.sizes()[1] for runner in self._runners.values()], default=1)
        leaf_bytes *= self.game.max_legal_actions // self.game.typical_actions  # This is at worst.
        return max(1, self._memory.budget(self.game) // (MIN_WAVES_IN_BUDGET * leaf_bytes))

    def _release_old_models(self) -> None:
        for batches in self._queues[:-1]:
            in_use = [share.queue for share in self._scheduler.accounts]
            if batches not in in_use + [batch.queue for batch in self._in_flight]:
                self._queues.remove(batches)
                batches.release()

    def _share(self, order: Order) -> int:
        return self._scheduler.number(Share(self._queues[-1], order.background, order.client))

    def _runner(self, config: SearchConfig) -> Runner:
        if (runner := self._runners.get(type(config))) is None:
            forest = new_forest(self.game, config, self._memory.budget(self.game))
            forest.on_report = self._metrics.searched
            self._scheduler.sources.append(forest)
            runner = self._runners[type(config)] = Runner(forest)
            self._memory_users.append(forest)
            self._job_holders.append(runner)
        return runner

    def _self_play(self, config: SearchConfig) -> SelfPlay:
        if type(config) not in self._self_plays:
            forest, version = self._runner(config).forest, self._queues[-1].model.version
            self._self_plays[type(config)] = self_play = SelfPlay(forest, version)
            self._memory_users.append(self_play)
            self._job_holders.append(self_play)
        return self._self_plays[type(config)]

    def _evaluation_queue(self, job: EvaluationJob[Any]) -> EvaluationQueue[Any]:
        if type(job) not in self._evaluations:
            self._evaluations[type(job)] = job.new_queue()
            self._scheduler.sources.append(self._evaluations[type(job)])
            self._job_holders.append(self._evaluations[type(job)])
        return self._evaluations[type(job)]


def _nothing() -> None:
    """This message only wakes the thread."""
