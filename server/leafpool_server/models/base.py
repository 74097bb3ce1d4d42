"""What the engine needs of a model."""

import abc
from collections.abc import Sequence
from concurrent.futures import Future

from leafpool_search import BatchCost, Evaluations, Leaves


class ModelError(Exception):
    """A model cannot be loaded or run. The message names the cause."""


class Model(abc.ABC):
    """Evaluates the leaves of one game."""

    version: str  # derived from the content, so it is the same in every process
    description: str  # one line for the log
    max_batch: int  # positions in one forward pass
    concurrency = 1  # the passes that it runs at once; with 0, callers had better `evaluate`
    cost: BatchCost | None = None  # of a forward pass, where that has been measured
    plays_out = False  # The logits and values of its leaves come from random playouts.
    warnings: Sequence[str] = ()  # why it runs slower than the machine allows

    @abc.abstractmethod
    def submit(self, parts: Sequence[Leaves]) -> Future[list[Evaluations]]:
        """Start on `parts`, which must stay unchanged until their evaluations are ready.

        No part is empty, and each has the game's layout or its `as_floats`. Submissions start in
        order, and `result` raises any error.
        """

    def evaluate(self, leaves: Leaves) -> Evaluations:
        """Evaluate `leaves` and wait for the answer, as a `leafpool_search.Searcher` expects."""
        return self.submit([leaves]).result()[0]

    def close(self) -> None:  # noqa: B027 (a model may hold nothing)
        """Finish what was submitted, and free the model's threads."""
