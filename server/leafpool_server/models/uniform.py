"""The model that knows nothing."""

from collections.abc import Callable, Sequence
from typing import Any

from leafpool_search import Evaluations, Leaves, uniform
from leafpool_server.models.base import Answers, Model

DEFAULT_MAX_BATCH = 4096


class UniformModel(Model):
    """Zero logits and zero value. That is less work than a hand-over, so it has no thread."""

    version = "uniform"
    description = "uniform: zero logits and zero value"

    def __init__(self, max_batch: int | None = None) -> None:
        self.max_batch = max_batch or DEFAULT_MAX_BATCH

    def submit(self, parts: Sequence[Leaves]) -> Answers:
        return _Finished(parts)


class _Finished:
    """A `Future` would take longer over its lock than a small wave takes in all."""

    def __init__(self, parts: Sequence[Leaves]) -> None:
        self._parts = parts

    def done(self) -> bool:
        return True

    def result(self) -> list[Evaluations]:
        return list(map(uniform, self._parts))

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        fn(self)
