"""The queue between the threads that receive games and the one that reads them."""

import collections
import threading
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Inbox(Generic[_Item]):
    """A queue that is full at `max_items` or at `max_bytes`, which each writer may overshoot."""

    def __init__(self, max_items: int, max_bytes: int) -> None:
        self._max_items, self._max_bytes = max_items, max_bytes
        self._items: collections.deque[tuple[_Item, int]] = collections.deque()
        self._bytes = 0
        self._closed = False
        self._changed = threading.Condition()

    def wait_for_room(self) -> None:
        """Return once the queue is not full, or is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not self._full())

    def put(self, item: _Item, size: int = 0) -> None:
        """Add an item of `size` bytes at once, so that `close` finds all that have come."""
        with self._changed:
            self._items.append((item, size))
            self._bytes += size
            self._changed.notify_all()

    def get(self, timeout: float) -> _Item | None:
        """Take the oldest item, or return None if none comes within `timeout` seconds."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._items, timeout):
                return None
            item, size = self._items.popleft()
            self._bytes -= size
            self._changed.notify_all()
            return item

    def close(self) -> list[_Item]:
        """Take all items, and let no thread wait for room any more."""
        with self._changed:
            self._closed = True
            items = [item for item, _ in self._items]
            self._items.clear()
            self._changed.notify_all()
            return items

    def _full(self) -> bool:
        return len(self._items) >= self._max_items or self._bytes >= self._max_bytes
