"""The trees of one engine's anytime searches: their memory, and those kept for a next search."""

import functools
import time
from collections.abc import Callable

from leafpool_search import Game
from leafpool_search.anytime import AnytimeSearch
from leafpool_server.capacity import Capacity
from leafpool_server.models import Model

KEEP_SECONDS = 600


class KeptTrees:
    """A kept tree gives way to any job of the server that needs its memory.

    `post` hands work from any thread to the engine's.
    """

    def __init__(
        self, game: Game, model: Model, capacity: Capacity, post: Callable[..., None]
    ) -> None:
        self._post = post
        self._game, self._capacity = game, capacity
        self._max_width, self._cost = max(1, model.max_batch // 2), model.cost
        self._kept: dict[str, tuple[AnytimeSearch, float]] = {}  # with its expiry; oldest first
        self._claimed = 0

    def take(self, key: str) -> AnytimeSearch:
        """The search that was kept under `key`, or a new one."""
        if key not in self._kept:
            return AnytimeSearch(self._game, self._max_width, self._cost, pool=self)
        search, _ = self._kept.pop(key)
        if not self._capacity.withdraw(search):  # another job has its bytes
            self._claimed -= search.claimed
            search.claimed = 0
            search.close()
        return search

    def keep(self, key: str, search: AnytimeSearch) -> None:
        """Keep an idle search, or with no key or no tree close it."""
        if not key or not search.claimed:
            search.close()
            return
        if key in self._kept:
            self.take(key).close()
        self._kept[key] = (search, time.monotonic() + KEEP_SECONDS)
        drop = functools.partial(self._drop, key, search)
        self._capacity.keep(search, search.claimed, functools.partial(self._post, drop))

    def expire(self) -> float | None:
        """Close the trees that nobody came back for. Returns the seconds until the next is due."""
        while self._kept:
            key, (_, expiry) = next(iter(self._kept.items()))
            if (left := expiry - time.monotonic()) > 0:
                return left
            self.take(key).close()
        return None

    def claim(self, size: int) -> bool:
        if granted := self._capacity.claim(size):
            self._claimed += size
        return granted

    def release(self, size: int) -> None:
        self._claimed -= size
        self._capacity.give_back(0, size)

    def close(self) -> None:
        """Give back all memory, that of running searches too."""
        for key in list(self._kept):
            self.take(key)
        self.release(self._claimed)

    def _drop(self, key: str, search: AnytimeSearch) -> None:
        if key in self._kept and self._kept[key][0] is search:
            self.take(key).close()
