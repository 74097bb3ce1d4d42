"""Notices from the event loop that a model hangs or is broken."""

import asyncio
from collections.abc import Callable, Iterable

from leafpool_server.engine.batch_queue import BatchQueue

TICK_SECONDS = 0.1
MAX_SLOWDOWN = 30  # A slow network's pass may take this many times what was measured at its load.


class Watchdog:
    """Calls `on_fault` once a model's pass has taken too long, or the model is found broken.

    It counts timer ticks and not clock time, so that a suspended process is not taken to hang.
    """

    def __init__(self, batch_seconds: float, on_fault: Callable[[str], None]) -> None:
        self._batch_seconds, self._on_fault = batch_seconds, on_fault
        self._loop = asyncio.get_running_loop()
        self._queues: list[BatchQueue] = []
        self._timer = self._loop.call_later(TICK_SECONDS, self._tick)

    def watch(self, queues: Iterable[BatchQueue]) -> None:
        """Watch these too, until their models are closed."""
        self._queues += queues

    def stop(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        self._queues = [queue for queue in self._queues if not queue.is_closed]
        if fault := next(filter(None, map(self._check, self._queues)), None):
            self._on_fault(fault)
        else:
            self._timer = self._loop.call_later(TICK_SECONDS, self._tick)

    def _check(self, queue: BatchQueue) -> str | None:
        """Age the passes of `queue` by one tick, and return what is wrong with its model."""
        cost = queue.model.cost
        for each in list(queue.passes):
            each.watched_seconds += TICK_SECONDS
            expected = cost.seconds(len(each.misses)) if cost else 0
            if each.watched_seconds > (limit := max(self._batch_seconds, MAX_SLOWDOWN * expected)):
                return f"has not finished a batch of {len(each.misses)} in {limit:.3g} s"
        return queue.fault
