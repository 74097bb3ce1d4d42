"""A bounded number of places for what is loaded because a client names it."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

from leafpool_search.errors import OverloadedError

_Name = TypeVar("_Name", bound=Hashable)


class _Place(NamedTuple):
    loading: "asyncio.Task[None]"
    users: "set[asyncio.Task[Any]]"


class OnDemand(Generic[_Name]):
    """A new name takes the place of the idle one that was used longest ago.

    `check` raises for a name that cannot be loaded, so that such a name displaces no other.
    `contents` says what the places are for.
    """

    def __init__(
        self,
        limit: int,
        contents: str,
        check: Callable[[_Name], Awaitable[object]],
        load: Callable[[_Name], Awaitable[None]],
        unload: Callable[[_Name], None],
    ) -> None:
        self._limit, self._contents = limit, contents
        self._check, self._load, self._unload = check, load, unload
        self._places: dict[_Name, _Place] = {}  # the latest used last

    def __contains__(self, name: _Name) -> bool:
        return name in self._places

    async def use(self, name: _Name) -> None:
        """Load `name` if need be, and keep it until the calling task ends."""
        if name not in self._places:
            await self._check(name)
        place = self._places.pop(name) if name in self._places else self._new_place(name)
        self._places[name] = place
        user = asyncio.current_task()
        assert user is not None
        place.users.add(user)
        user.add_done_callback(place.users.discard)
        await asyncio.shield(place.loading)  # others may wait for it too

    def remove(self, name: _Name) -> None:
        """Unload a name that is loaded and idle."""
        del self._places[name]
        self._unload(name)

    def close(self) -> None:
        for place in self._places.values():
            place.loading.cancel()

    def _new_place(self, name: _Name) -> _Place:
        if len(self._places) >= self._limit:
            self._evict()

        async def load() -> None:
            try:
                await self._load(name)
            except Exception:
                del self._places[name]
                raise

        return _Place(asyncio.create_task(load()), set())

    def _evict(self) -> None:
        for name, place in self._places.items():
            if place.loading.done() and not place.users:
                self.remove(name)
                return
        raise OverloadedError(f"all {self._limit} places for {self._contents} are in use")
