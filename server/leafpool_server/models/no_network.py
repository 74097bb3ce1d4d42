"""The models that have no network."""

from collections.abc import Sequence
from concurrent.futures import Future

from leafpool_search import Evaluations, Leaves, playouts, uniform
from leafpool_server.models.base import Model


class UniformModel(Model):
    """Zero logits and zero value. That is less work than a hand-over, so it has no thread."""

    version = "uniform"
    description = "uniform: zero logits and zero value"
    concurrency, max_batch = 0, 4096

    def __init__(self, max_batch: int | None = None) -> None:
        self.max_batch = max_batch or self.max_batch

    def submit(self, parts: Sequence[Leaves]) -> Future[list[Evaluations]]:
        future = Future[list[Evaluations]]()
        future.set_result(list(map(self.evaluate, parts)))
        return future

    def evaluate(self, leaves: Leaves) -> Evaluations:
        return uniform(leaves)


class PlayoutsModel(UniformModel):
    """The search threads play the random games, since they hold the states."""

    version = "playouts"
    description = "playouts: logits and values from random games"
    max_batch = 128  # A leaf takes up to half a millisecond, and other calls wait for the batch.
    plays_out = True

    def evaluate(self, leaves: Leaves) -> Evaluations:
        return playouts(leaves)
