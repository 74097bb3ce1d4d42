"""How many leaves a batch may gather, in all and for background work."""

import math
import time

from leafpool_search import BatchCost

DECAY = 0.9  # Earlier batches have this weight in the estimate of the cache's miss rate.
AIM = 0.9  # A batch is filled this far, since a few rows too many take a forward pass of their own.
MAX_FACTOR = 2  # This bounds the wait when the cache suddenly stops answering.

# For this long after interactive work, more is expected, and background batches stay short.
INTERACTIVE_SECONDS = 30
# A short batch takes this long, unless its fixed cost would then be over that share of it.
SHORT_BATCH_SECONDS, MAX_FIXED_SHARE = 0.002, 0.1


class BatchSize:
    """A model whose `cost` is unknown is taken to be as quick over a full batch as over a row."""

    def __init__(self, max_batch: int, cost: BatchCost | None = None) -> None:
        self.leaves = self._max_batch = self._short_rows = max_batch
        self._gathered = self._evaluated = float(max_batch)
        self.interactive_at = -math.inf  # A batch last had interactive work then.
        # Beside interactive leaves, this many more add no more time than a call's fixed cost.
        self.cheap_leaves = MAX_FACTOR * max_batch
        if cost is not None:
            seconds = max(SHORT_BATCH_SECONDS, cost.fixed / MAX_FIXED_SHARE)
            self._short_rows = min(math.ceil((seconds - cost.fixed) / cost.per_row), max_batch)
            self.cheap_leaves = math.ceil(cost.fixed / cost.per_row)

    @property
    def background_leaves(self) -> int:
        """The size of a batch of background work alone, which a new call may have to wait for."""
        if time.monotonic() < self.interactive_at + INTERACTIVE_SECONDS:
            return self.leaves * self._short_rows // self._max_batch
        return self.leaves

    def learn(self, gathered: int, evaluated: int) -> None:
        """Update the running estimate of the cache's miss rate."""
        self._gathered = DECAY * self._gathered + gathered
        self._evaluated = DECAY * self._evaluated + evaluated
        factor = AIM * self._gathered / max(self._evaluated, 1)
        self.leaves = int(self._max_batch * min(max(factor, 1), MAX_FACTOR))
