"""The queue between the threads that receive games and the one that reads them."""

import collections
import threading
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Inbox(Generic[_Item]):
    """A queue that is full at `max_items` or at `max_bytes`, which one item may overshoot."""

    def __init__(self, max_items: int, max_bytes: int) -> None:
        self._max_items, self._max_bytes = max_items, max_bytes
        self._items: collections.deque[tuple[_Item, int]] = collections.deque()
        self._bytes = 0
        self._closed = False
        self._changed = threading.Condition()

    def put(self, item: _Item, size: int = 0) -> None:
        """Wait until the queue is not full, and add an item of `size` bytes."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not self._full())
            if not self._closed:
                self._items.append((item, size))
                self._bytes += size
                self._changed.notify_all()

    def get(self) -> _Item:
        """Wait for an item, and take the oldest."""
        with self._changed:
            self._changed.wait_for(lambda: self._items)
            item, size = self._items.popleft()
            self._bytes -= size
            self._changed.notify_all()
            return item

    def close(self) -> None:
        """Drop all items, and those that are put from now on, so that no thread is left waiting."""
        with self._changed:
            self._closed = True
            self._items.clear()
            self._changed.notify_all()

    def _full(self) -> bool:
        return len(self._items) >= self._max_items or self._bytes >= self._max_bytes
