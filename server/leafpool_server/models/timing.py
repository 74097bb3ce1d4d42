"""How fast a model runs when nothing holds it up."""

import time
from typing import NamedTuple

from leafpool_search import Leaves
from leafpool_server.models.base import Model

# A larger batch keeps every request waiting longer, so it has to earn that.
NEAR_ENOUGH = 0.95


class Timing(NamedTuple):
    batch: int
    positions_per_second: float

    @property
    def batch_seconds(self) -> float:
        return self.batch / self.positions_per_second


def time_batches(model: Model, leaves: Leaves, seconds: float) -> Timing:
    """Evaluate `leaves` again and again, always with the next batch queued."""
    model.evaluate(leaves)
    started, batches = time.perf_counter(), 1
    running = model.submit([leaves])
    while time.perf_counter() - started < seconds:
        running, earlier = model.submit([leaves]), running
        earlier.result()
        batches += 1
    running.result()
    return Timing(len(leaves), batches * len(leaves) / (time.perf_counter() - started))


def suggested_batch(timings: list[Timing]) -> int:
    """The smallest that is about as fast as any."""
    enough = NEAR_ENOUGH * max(timing.positions_per_second for timing in timings)
    return min(timing.batch for timing in timings if timing.positions_per_second >= enough)
