"""One model behind several engines."""

import threading
from collections.abc import Sequence

from leafpool_search import Evaluations, Leaves
from leafpool_server.models.base import Answers, Model


class SharedModel(Model):
    """Each of its `users` may submit from a thread of its own. The last `close` closes it."""

    def __init__(self, model: Model, users: int) -> None:
        self.version, self.description = model.version, model.description
        self.max_batch, self.cost, self.warnings = model.max_batch, model.cost, model.warnings
        self._model, self._users = model, users
        self._lock = threading.Lock()

    def submit(self, parts: Sequence[Leaves]) -> Answers:
        with self._lock:
            return self._model.submit(parts)

    def evaluate(self, leaves: Leaves) -> Evaluations:
        return self._model.evaluate(leaves)

    def close(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._model.close()
