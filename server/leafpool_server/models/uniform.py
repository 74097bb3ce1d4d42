"""The model that knows nothing."""

from collections.abc import Sequence
from concurrent.futures import Future

from leafpool_search import Evaluations, Leaves, uniform
from leafpool_server.models.base import Model

DEFAULT_MAX_BATCH = 4096


class UniformModel(Model):
    """Zero logits and zero value. That is less work than a hand-over, so it has no thread."""

    version = "uniform"
    description = "uniform: zero logits and zero value"
    concurrency = 0

    def __init__(self, max_batch: int | None = None) -> None:
        self.max_batch = max_batch or DEFAULT_MAX_BATCH

    def submit(self, parts: Sequence[Leaves]) -> Future[list[Evaluations]]:
        future = Future[list[Evaluations]]()
        future.set_result(list(map(uniform, parts)))
        return future

    def evaluate(self, leaves: Leaves) -> Evaluations:
        return uniform(leaves)
