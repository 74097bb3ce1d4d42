"""How much work the whole server takes on."""

import threading
from collections.abc import Callable, Hashable

from leafpool_search import InvalidInputError
from leafpool_server.errors import OverloadedError
from leafpool_server.settings import MEGABYTE

# Trees that grow without a budget leave the rest of the memory to the searches that have one.
CLAIMABLE_SHARE = 0.75


class Capacity:
    """Counts the jobs that were accepted and have not ended, and their memory."""

    def __init__(self, max_jobs: int, max_bytes: int) -> None:
        self.max_jobs, self.max_bytes = max_jobs, max_bytes
        self.jobs = self.bytes = 0
        self._kept: dict[Hashable, tuple[int, Callable[[], None]]] = {}  # the oldest first
        self._lock = threading.Lock()

    def take(self, size: int) -> None:
        """Accept a job that needs `size` bytes, or raise the reason for refusing it."""
        if size > self.max_bytes:
            raise InvalidInputError(
                f"this needs about {size // MEGABYTE} MB, which is over the server's "
                f"limit of {self.max_bytes // MEGABYTE} MB; ask for fewer simulations or positions"
            )
        with self._lock:
            if self.jobs >= self.max_jobs:
                raise OverloadedError(f"the queue of {self.max_jobs} jobs is full")
            if not self._make_room(size, self.max_bytes):
                megabytes = self.max_bytes // MEGABYTE
                raise OverloadedError(f"the memory budget of {megabytes} MB is full")
            self.jobs += 1
            self.bytes += size

    def claim(self, size: int) -> bool:
        """Give a running job `size` more bytes, if they can be spared."""
        with self._lock:
            if granted := self._make_room(size, CLAIMABLE_SHARE * self.max_bytes):
                self.bytes += size
        return granted

    def give_back(self, jobs: int, size: int) -> None:
        with self._lock:
            self.jobs -= jobs
            self.bytes -= size

    def keep(self, tree: Hashable, size: int, on_loss: Callable[[], None]) -> None:
        """Let any job have the `size` bytes of an idle tree. That job's thread calls `on_loss`."""
        with self._lock:
            self._kept[tree] = (size, on_loss)

    def withdraw(self, tree: Hashable) -> bool:
        """Undo `keep`. Returns whether the tree still has its bytes."""
        with self._lock:
            return self._kept.pop(tree, None) is not None

    def _make_room(self, size: int, limit: float) -> bool:
        while self.bytes + size > limit:
            if not self._kept:
                return False
            freed, on_loss = self._kept.pop(next(iter(self._kept)))
            self.bytes -= freed
            on_loss()
        return True
