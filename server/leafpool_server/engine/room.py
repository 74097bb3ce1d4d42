"""How many leaves a batch may gather, in all and for background work."""

import math
import time

from leafpool_search import BatchCost

MEMORY = 0.9  # the weight of earlier batches
AIM = 0.9  # of a batch, since a few rows too many take a forward pass of their own
MAX_FACTOR = 2  # which bounds the wait when the cache suddenly stops answering

# For this long after interactive work, more is expected, and background batches stay short.
INTERACTIVE_SECONDS = 30
# A short batch takes this long, unless its fixed cost would then be over that share of it.
SHORT_BATCH_SECONDS, MAX_FIXED_SHARE = 0.002, 0.1


class Room:
    """A model whose `cost` is unknown is taken to be as quick over a full batch as over a row."""

    def __init__(self, max_batch: int, cost: BatchCost | None = None) -> None:
        self.leaves = self._max_batch = self._short_rows = max_batch
        self._gathered = self._evaluated = float(max_batch)
        self._interactive_until = -math.inf
        # Beside interactive leaves, this many more add no more time than a call's fixed cost.
        self.cheap_leaves = MAX_FACTOR * max_batch
        if cost is not None:
            seconds = max(SHORT_BATCH_SECONDS, cost.fixed / MAX_FIXED_SHARE)
            self._short_rows = min(math.ceil((seconds - cost.fixed) / cost.per_row), max_batch)
            self.cheap_leaves = math.ceil(cost.fixed / cost.per_row)

    @property
    def background_leaves(self) -> int:
        """The size of a batch of background work alone, which a new call may have to wait for."""
        if time.monotonic() < self._interactive_until:
            return self.leaves * self._short_rows // self._max_batch
        return self.leaves

    def expect_interactive_work(self) -> None:
        self._interactive_until = time.monotonic() + INTERACTIVE_SECONDS

    def learn(self, gathered: int, evaluated: int) -> None:
        """Update the running estimate of the cache's miss rate."""
        self._gathered = MEMORY * self._gathered + gathered
        self._evaluated = MEMORY * self._evaluated + evaluated
        factor = AIM * self._gathered / max(self._evaluated, 1)
        self.leaves = int(self._max_batch * min(max(factor, 1), MAX_FACTOR))
