"""What a model needs of a runtime."""

import abc

from leafpool_search import BatchCost, Evaluations, Leaves


class Runtime(abc.ABC):
    """A network that is ready to run, in one precision on one device."""

    on_gpu = False
    concurrency = 1  # the calls of `run` that it takes to keep the device busy

    def __init__(self, summary: str, max_batch: int) -> None:
        self.summary, self.max_batch = summary, max_batch
        self.warnings: list[str] = []
        self.cost: BatchCost | None = None

    @abc.abstractmethod
    def run(self, leaves: Leaves) -> Evaluations:
        """Evaluate 1 to `max_batch` leaves in one forward pass. Any thread may call this."""

    def evaluate(self, leaves: Leaves) -> Evaluations:
        """Evaluate any number of leaves, in as few passes as they fit."""
        rows, size = len(leaves), self.max_batch
        if rows <= size:
            return self.run(leaves)
        passes = (leaves.between(start, min(start + size, rows)) for start in range(0, rows, size))
        return Evaluations.join(list(map(self.run, passes)))

    def close(self) -> None:  # noqa: B027 (most hold nothing that cannot wait for the collector)
        """Free the device's memory."""
