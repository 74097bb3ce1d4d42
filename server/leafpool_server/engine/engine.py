"""One named model of one game, as the event loop sees it."""

import asyncio
import functools
import logging
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from leafpool_search import Game, LeafpoolError
from leafpool_search.core.job import Job, Work
from leafpool_search.evaluation.cache import EvaluationCache
from leafpool_server.engine.batch_queue import BatchQueue
from leafpool_server.engine.intake import Intake
from leafpool_server.engine.memory import Memory
from leafpool_server.engine.search_thread import Message, SearchThread
from leafpool_server.engine.watchdog import Watchdog
from leafpool_server.engine.workload import Order, Workload
from leafpool_server.errors import AbandonedError, StoppedError, without_frames
from leafpool_server.metrics import EngineMetrics
from leafpool_server.models import Model
from leafpool_server.settings import Settings

logger = logging.getLogger(__name__)


class _Ticket(NamedTuple):
    """What the event loop keeps of an open order."""

    thread: SearchThread
    size: int  # Its jobs take this many bytes beside their trees.
    complete: asyncio.Future[None]


class Engine:
    """Its name and its search threads stay while the model's versions come and go.

    `models` has a copy for each device. All methods belong to the event loop.
    """

    def __init__(
        self,
        game: Game,
        name: str,
        models: Sequence[Model],
        threads_per_device: int,
        memory: Memory,
        metrics: EngineMetrics,
        batch_seconds: float = Settings.batch_seconds,
        on_model_closed: Callable[[], object] = lambda: None,
    ) -> None:
        self.game, self.name, self._memory, self.metrics = game, name, memory, metrics
        self._loop = loop = asyncio.get_running_loop()
        self._threads_per_device, self._on_model_closed = threads_per_device, on_model_closed
        self._tickets: dict[Order, _Ticket] = {}
        self._queues: list[BatchQueue] = []
        self._cache_bytes, self._intake = 0, Intake()
        self._watchdog = Watchdog(batch_seconds, self._on_model_fault)
        self._refusal: str | None = None  # This says why the engine takes no more jobs.

        def on_complete(orders: list[Order]) -> None:
            loop.call_soon_threadsafe(self._close, orders)

        self.threads = [
            SearchThread(
                Workload(game, batches, memory.budget(game), metrics.searched),
                batches,
                memory,
                metrics,
                on_complete,
            )
            for batches in self._open(models)
        ]
        self._open_jobs = dict.fromkeys(self.threads, 0)  # A thread that has ended is left out.
        self._failure: Exception | None = None
        # This is done when the threads have ended or the model is at fault, and gives any failure.
        self.ended: asyncio.Future[Exception | None] = loop.create_future()
        memory.workloads += tuple(thread.workload for thread in self.threads)
        for thread in self.threads:
            threading.Thread(
                target=self._serve, args=[thread], name=f"search-{game.name}", daemon=True
            ).start()

    @property
    def version(self) -> str:
        return self.models[0].version

    def run(
        self, jobs: Sequence[Work[Any]], background: bool = False, client: Hashable = None
    ) -> "asyncio.Future[Any]":
        """Return a future that is done when each job has its `result`. Cancelling it stops them.

        A search keeps the version that it starts on. A `client` has a share of its own. The
        future raises `StoppedError` if the engine ends first, so that another server is asked.
        """
        if self._refusal:
            (refused := self._loop.create_future()).set_exception(StoppedError(self._refusal))
            return refused
        accepted = self._accept(jobs, background)
        parts = self._spread(accepted) if len(self.threads) > 1 else {self.threads[0]: accepted}
        now = time.perf_counter()
        futures = [
            self._place(thread, Order(part, background, client, now, len(part)))
            for thread, part in parts.items()
            if part
        ]
        return futures[0] if len(futures) == 1 else asyncio.gather(*futures)

    def use(self, models: Sequence[Model]) -> None:
        """Serve a new version. The last one is closed when it has finished its searches."""
        self.resize_cache(0)
        for thread, batches in zip(self.threads, self._open(models), strict=True):
            self._post(thread, functools.partial(thread.use_model, batches))

    def resize_cache(self, size: int) -> None:
        """Start empty caches of `size` bytes in all, unless that is their size already."""
        if size != self._cache_bytes:
            self._cache_bytes, game = size, self.game
            for batches in self._queues:  # Batches in flight keep the old cache.
                batches.cache = EvaluationCache(
                    game.layout, game.logit_count, size // len(self._queues)
                )

    def hurry(self, jobs: Sequence[Job] | None = None) -> None:
        """Have these searches, or else all, give their results now if they have limits."""
        for thread in self.threads:
            self._post(thread, functools.partial(thread.workload.stop, jobs))

    async def stop(self) -> None:
        """Fail the jobs that are left, end the threads and close the model."""
        self._halt("the server is stopping")
        await asyncio.shield(self.ended)

    def _open(self, models: Sequence[Model]) -> list[BatchQueue]:
        """Make `models` the current version, and return the queue of each thread."""
        on_close = functools.partial(self._loop.call_soon_threadsafe, self._on_model_closed)
        users = self._threads_per_device
        self.models, self._cache_bytes = models, 0
        self._queues = [
            BatchQueue(self.game, model, users, self.metrics, on_close) for model in models
        ]
        self._watchdog.watch(self._queues)
        return self._queues * users

    def _accept(self, jobs: Sequence[Work[Any]], background: bool) -> list[Work[Any]]:
        """Return the jobs that the server takes on, and give the others their refusals."""
        accepted = []
        for job in jobs:
            try:
                self._memory.accept(job, background)
                accepted.append(job)
            except LeafpoolError as refusal:
                job.result = without_frames(refusal)
        return accepted

    def _spread(self, jobs: Sequence[Work[Any]]) -> dict[SearchThread, list[Work[Any]]]:
        idlest_first = sorted(self.threads, key=lambda thread: self._open_jobs.get(thread, 0))
        parts: dict[SearchThread, list[Work[Any]]] = {}
        for turn, job in enumerate(jobs):
            thread = idlest_first[turn % len(self.threads)]
            if isinstance(job, Job) and job.tree_key:  # Its tree is always on one thread.
                thread = self.threads[hash(job.tree_key) % len(self.threads)]
            parts.setdefault(thread, []).append(job)
        return parts

    def _place(self, thread: SearchThread, order: Order) -> asyncio.Future[None]:
        def cancel_if_abandoned(complete: asyncio.Future[None]) -> None:
            if complete.cancelled():
                error = AbandonedError("the call was cancelled")
                self._post(thread, functools.partial(thread.workload.cancel, order, error))

        complete = self._loop.create_future()
        complete.add_done_callback(cancel_if_abandoned)
        self._tickets[order] = _Ticket(thread, sum([job.nbytes for job in order.jobs]), complete)
        self._open_jobs[thread] += len(order.jobs)
        overlaps = len(self._tickets) > 1 or self._intake.is_crowded
        is_quick = len(order.jobs) == 1 and self._queues[0].answers_at_once
        self._post(thread, order, may_hold=overlaps and is_quick)
        return complete

    def _post(self, thread: SearchThread, message: Message, may_hold: bool = False) -> None:
        self._intake.post(functools.partial(thread.post, message), may_hold)

    def _close(self, orders: Sequence[Order]) -> None:
        for order in orders:
            thread, size, complete = self._tickets.pop(order)
            self._open_jobs[thread] -= len(order.jobs)
            self._memory.end(len(order.jobs), size, order.background)
            if not complete.done():
                complete.set_result(None)

    def _halt(self, reason: str) -> None:
        """Fail the open orders at once, since a thread that hangs would never hand them back."""
        self._refusal = self._refusal or reason
        for ticket in self._tickets.values():
            if not ticket.complete.done():
                ticket.complete.set_exception(StoppedError(self._refusal))
        for thread in self.threads:
            self._post(thread, thread.halt)

    def _on_model_fault(self, fault: str) -> None:
        logger.critical("%s, model %s: it %s", self.game.name, self.name, fault)
        self._halt(reason := f"the model {fault}")
        self._end(StoppedError(reason))

    def _serve(self, thread: SearchThread) -> None:
        self._loop.call_soon_threadsafe(self._thread_ended, thread, thread.serve())

    def _thread_ended(self, thread: SearchThread, failure: Exception | None) -> None:
        self._failure = self._failure or failure
        self._halt("the engine has failed")  # A thread that was halted keeps the earlier reason.
        self._close([order for order, ticket in self._tickets.items() if ticket.thread is thread])
        del self._open_jobs[thread]
        self._memory.workloads = tuple(
            each for each in self._memory.workloads if each is not thread.workload
        )
        if not self._open_jobs:
            self._end(self._failure)

    def _end(self, failure: Exception | None) -> None:
        self._watchdog.stop()
        if not self.ended.done():
            self.ended.set_result(failure)
