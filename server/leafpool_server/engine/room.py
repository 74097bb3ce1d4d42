"""How many leaves to gather, so that the model's batch is full after the cache has had its part."""

MEMORY = 0.9  # the weight of earlier batches
AIM = 0.9  # of a batch, since a few rows too many take a forward pass of their own
MAX_FACTOR = 2  # which bounds the wait when the cache suddenly stops answering


class Room:
    def __init__(self, max_batch: int) -> None:
        self.leaves = self._max_batch = max_batch
        self._gathered = self._evaluated = float(max_batch)

    def learn(self, gathered: int, evaluated: int) -> None:
        """Of so many leaves, so many reached the model."""
        self._gathered = MEMORY * self._gathered + gathered
        self._evaluated = MEMORY * self._evaluated + evaluated
        factor = AIM * self._gathered / max(self._evaluated, 1)
        self.leaves = int(self._max_batch * min(max(factor, 1), MAX_FACTOR))
