"""Continuous batching for one model.

The public methods belong to the event loop. They post messages to the engine's thread, which alone
touches the lanes and the cache, and which posts back each order that is complete.
"""

import asyncio
import collections
import contextlib
import functools
import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from leafpool_search import Game, LeafpoolError
from leafpool_search.anytime import AnytimeJob
from leafpool_search.cache import EvaluationCache
from leafpool_search.forest import Job
from leafpool_search.games import BUILT_IN
from leafpool_server.capacity import Capacity
from leafpool_server.engine.batch import Batch
from leafpool_server.engine.intake import Intake
from leafpool_server.engine.kept_trees import KeptTrees
from leafpool_server.engine.lanes import AnyJob, Lanes, Share
from leafpool_server.engine.room import Room
from leafpool_server.errors import AbandonedError, StoppedError, without_frames
from leafpool_server.metrics import EngineMetrics
from leafpool_server.models import Model
from leafpool_server.settings import MEGABYTE

logger = logging.getLogger(__name__)

MAX_BATCHES_IN_FLIGHT = 2  # one that the model runs, and one that it finds ready afterwards
# The engine runs a batch this short itself, since a trip to the model's thread takes up to 0.2 ms.
MAX_INLINE_SECONDS = 0.005
MAX_TURN_SECONDS = 0.003  # for which the event loop leaves the GIL to the engine


@dataclass(slots=True, eq=False)
class _Order:
    """The jobs of one call."""

    jobs: list[AnyJob]
    share: Share
    size: int  # in bytes
    unfinished: int
    complete: asyncio.Future[None]
    placed_at: float


class Engine:
    def __init__(
        self, game: Game, model: Model, capacity: Capacity, metrics: EngineMetrics
    ) -> None:
        self.game = game
        self.model = model
        self._metrics = metrics
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

        # The event loop's
        self._loop = asyncio.get_running_loop()
        self._capacity = capacity
        self._open_orders: set[_Order] = set()
        self._intake = Intake(self._hand_over)
        self.open_jobs = self._cache_bytes = 0
        self.ended: asyncio.Future[Exception | None] = self._loop.create_future()

        # The thread's
        self._trees = KeptTrees(game, model, capacity, self._inbox.put)
        self._lanes = Lanes(game, self._trees)
        self._cache = EvaluationCache(game, 0)
        self._room = Room(model.max_batch, model.cost)
        self._arrivals: list[_Order] = []
        self._order_of: dict[AnyJob, _Order] = {}
        self._bytes_in_use = 0
        self._in_flight: collections.deque[Batch] = collections.deque()
        self._needs_no_wait = False  # as of the last batch; the event loop reads it
        self._turn: threading.Event | None = None  # the event loop waits for this
        self._running = True
        threading.Thread(target=self._serve, name=f"engine-{game.name}", daemon=True).start()

    def run(self, jobs: Sequence[AnyJob], share: Share) -> asyncio.Future[None]:
        """A future that is done when each job has its `result`. Cancelling it stops them."""
        accepted, total = [], 0
        for job in jobs:
            size = self._size(job)
            try:
                if self.ended.done():
                    raise StoppedError("the server is stopping")
                self._capacity.take(size)
            except LeafpoolError as refusal:
                job.result = without_frames(refusal)
            else:
                accepted.append(job)
                total += size
        complete = self._loop.create_future()
        if accepted:
            order = _Order(accepted, share, total, len(accepted), complete, time.perf_counter())
            complete.add_done_callback(functools.partial(self._follow_up, order))
            self._place(order)
        else:
            complete.set_result(None)
        return complete

    def resize_cache(self, size: int) -> None:
        """Start an empty cache of `size` bytes, unless that is its size already."""
        if size != self._cache_bytes:
            self._cache_bytes = size
            self._cache = EvaluationCache(self.game, size)  # batches in flight keep the old one

    def hurry(self) -> None:
        """Have the searches that can stop at any time give their results now."""
        for order in self._open_orders:
            for job in order.jobs:
                if isinstance(job, AnytimeJob):
                    job.stop()

    async def retire(self) -> None:
        """Finish the jobs that are under way, and stop."""
        while waiting := [o.complete for o in self._open_orders if not o.complete.done()]:
            await asyncio.wait(waiting)
        await self.stop()

    async def stop(self) -> None:
        """Fail the jobs that are left, end the thread and close the model."""
        self._inbox.put(self._halt)
        await asyncio.shield(self.ended)

    def _size(self, job: AnyJob) -> int:
        if isinstance(job, AnytimeJob):
            return MEGABYTE  # it claims more as it grows
        return job.config.tree_bytes(self.game) if isinstance(job, Job) else job.nbytes

    def _place(self, order: _Order) -> None:
        calls_overlap = self.open_jobs > 0 or self._intake.crowded
        if calls_overlap and self._needs_no_wait and len(order.jobs) == 1:
            self._intake.hold(order)
        else:
            self._inbox.put(functools.partial(self._receive, [order]))
        self._open_orders.add(order)
        self.open_jobs += len(order.jobs)

    def _hand_over(self, orders: list[_Order]) -> None:
        """An idle engine gets a turn: alone it is done sooner than if both threads ran.

        Other games than the built-in ones wait for a worker process, and not for the GIL.
        """
        idle = len(orders) == len(self._open_orders)
        turn = threading.Event() if idle and self.game.name in BUILT_IN else None
        self._inbox.put(functools.partial(self._receive, orders, turn))
        for order in orders:
            self._follow_up(order, order.complete)  # it may have been cancelled while held
        if turn:
            turn.wait(MAX_TURN_SECONDS)

    def _follow_up(self, order: _Order, complete: asyncio.Future[None]) -> None:
        if complete.cancelled():
            self._inbox.put(functools.partial(self._abandon, order))

    def _close(self, orders: Sequence[_Order]) -> None:
        for order in orders:
            self._open_orders.remove(order)
            self.open_jobs -= len(order.jobs)
            self._capacity.give_back(len(order.jobs), order.size)
            if not order.complete.cancelled():
                order.complete.set_result(None)

    def _end(self, crash: Exception | None) -> None:
        error = StoppedError("the engine has failed" if crash else "the server is stopping")
        for order in self._open_orders:
            for job in order.jobs:
                job.result = job.result or error
        self._close(list(self._open_orders))
        self.ended.set_result(crash)

    # From here on, the engine's thread.

    def _serve(self) -> None:
        crash = None
        try:
            while self._running:
                self._tick()
            self.model.close()
        except Exception as error:
            logger.exception("the engine of %s has failed", self.game.name)
            crash = error
        self._trees.close()
        self._metrics.ended([None] * len(self._order_of))
        self._loop.call_soon_threadsafe(self._end, crash)

    def _tick(self) -> None:
        self._read_inbox(wait=not self._can_start_batch())
        awake_at = time.perf_counter()
        self._admit()
        model_seconds = self._start_batch() if self._can_start_batch() else 0
        while self._in_flight and self._in_flight[0].ready:
            self._finish_batch()
        self._harvest()
        self._metrics.worked(time.perf_counter() - awake_at - model_seconds)

    def _can_start_batch(self) -> bool:
        if not self._in_flight:
            return bool(self._order_of)
        # While the model is busy, leaves that do not fill a batch wait for company.
        full = self._lanes.left_out or self._lanes.arrived >= self.model.max_batch
        return full and len(self._in_flight) < MAX_BATCHES_IN_FLIGHT

    def _read_inbox(self, wait: bool) -> None:
        if wait:
            if self._turn:
                self._turn.set()
                self._turn = None
            with contextlib.suppress(queue.Empty):
                self._inbox.get(timeout=self._trees.expire())()
        for _ in range(self._inbox.qsize()):
            self._inbox.get()()

    def _receive(self, orders: list[_Order], turn: threading.Event | None = None) -> None:
        self._arrivals += orders
        self._turn = turn or self._turn

    def _abandon(self, order: _Order) -> None:
        self._admit()
        error = AbandonedError("the call was cancelled")
        for job in order.jobs:
            if job in self._order_of:
                self._lanes.cancel(order.share, job, error)

    def _halt(self) -> None:
        self._running = False

    def _wake(self) -> None:
        self._inbox.put(lambda: None)

    def _admit(self) -> None:
        if not self._arrivals:
            return
        orders, self._arrivals = self._arrivals, []
        by_share: dict[Share, list[AnyJob]] = {}
        for order in orders:
            by_share.setdefault(order.share, []).extend(order.jobs)
            self._order_of.update(dict.fromkeys(order.jobs, order))
            self._bytes_in_use += order.size
        for share, jobs in by_share.items():
            self._lanes.admit(share, jobs, self._bytes_in_use)
        now = time.perf_counter()
        self._metrics.admitted(
            [now - order.placed_at for order in orders], sum(map(len, by_share.values()))
        )

    def _start_batch(self) -> float:
        """Return the seconds for which this thread has run the model itself."""
        if not (demands := self._lanes.gather(self._room)):
            return 0
        batch = Batch(demands, self._cache, self.model)
        self._metrics.gathered(batch.leaves, batch.cache_hits, self._lanes.left_out)
        self._room.learn(batch.leaves, batch.model_rows)
        would_only_wait = not (self._in_flight or self._lanes.left_out)
        self._in_flight.append(batch)
        rows, cost = batch.model_rows, self.model.cost
        if would_only_wait and rows and cost and cost.seconds(rows) < MAX_INLINE_SECONDS:
            batch.run()
            self._needs_no_wait = False
            return batch.answered_at - batch.submitted_at
        batch.submit(self._wake)
        self._needs_no_wait = batch.ready
        return 0

    def _finish_batch(self) -> None:
        batch = self._in_flight.popleft()
        if not batch.deliver():
            self._metrics.model_failed()
        if batch.model_rows:
            self._metrics.model_ran(batch.model_rows, batch.submitted_at, batch.answered_at)

    def _harvest(self) -> None:
        ended = self._lanes.harvest()
        if not ended:
            return
        complete = []
        for job in ended:
            order = self._order_of.pop(job)
            order.unfinished -= 1
            if order.unfinished == 0:
                self._bytes_in_use -= order.size
                complete.append(order)
        self._metrics.ended([job.result for job in ended])
        if complete:
            self._loop.call_soon_threadsafe(self._close, complete)
