"""A bounded number of places for the OpenSpiel games that clients name."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from leafpool_search.errors import OverloadedError
from leafpool_search.games import openspiel


class _Place(NamedTuple):
    loading: "asyncio.Task[None]"
    users: "set[asyncio.Task[Any]]"


class OnDemand:
    """A new game takes the place of the idle one that was used longest ago."""

    def __init__(
        self,
        limit: int,
        load: Callable[[str], Awaitable[None]],
        unload: Callable[[str], None],
    ) -> None:
        self._limit, self._load, self._unload = limit, load, unload
        self._places: dict[str, _Place] = {}  # the latest used last

    def __contains__(self, name: str) -> bool:
        return name in self._places

    async def use(self, name: str) -> None:
        """Load the game if need be, and keep it until the calling task ends."""
        if name not in self._places:
            await asyncio.to_thread(openspiel.check_name, name)
        place = self._places.pop(name) if name in self._places else self._new_place(name)
        self._places[name] = place
        user = asyncio.current_task()
        assert user is not None
        place.users.add(user)
        user.add_done_callback(place.users.discard)
        await asyncio.shield(place.loading)  # others may wait for it too

    def close(self) -> None:
        for place in self._places.values():
            place.loading.cancel()

    def _new_place(self, name: str) -> _Place:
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
                del self._places[name]
                self._unload(name)
                return
        raise OverloadedError(f"all {self._limit} places for OpenSpiel games are in use")
