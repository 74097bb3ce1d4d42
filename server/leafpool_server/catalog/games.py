"""The games that are loaded, and the threads that wait for those in worker processes."""

import asyncio
import logging
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import cast

from leafpool_search import Game, GameError, LeafpoolError, UnknownNameError, load_game
from leafpool_search.errors import quoted
from leafpool_search.games import (
    BUILT_IN,
    CABT,
    CORE_GAMES,
    built_in_game,
    installed_games,
    openspiel,
)
from leafpool_search.plugin import WorkerGame, WorkerLimits
from leafpool_server.settings import Settings

logger = logging.getLogger(__name__)


class Games:
    """Each game that is not compiled has a thread of its own, so a slow one delays only itself."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limits = WorkerLimits(settings.worker_seconds, settings.worker_memory_mb)
        self._games: dict[str, Game] = {}  # a plug-in also under the `module:Class` that gave it
        self._threads: dict[WorkerGame, Executor] = {}
        self.unnamed: set[Game] = set()  # These are served only because they are built in.
        self.on_demand = settings.games is None and settings.max_openspiel_games > 0

    async def open(self) -> list[Game]:
        """Load the games that the operator has named or installed."""
        settings = self._settings
        first = (*CORE_GAMES, CABT) if settings.cabt_library else CORE_GAMES
        for name in (*(settings.games or first), *settings.plug_ins, *settings.models):
            await self._add(name)
        if not settings.games:
            for name in await asyncio.to_thread(installed_games):
                try:
                    await self._add(name)
                except LeafpoolError as error:
                    logger.error("the installed game %s is not served: %s", name, error)
            # These come last, since a game of the operator's may have taken one's name.
            for name in [name for name in BUILT_IN if name not in self._games]:
                self._games[name] = await asyncio.to_thread(built_in_game, name)
                self.unnamed.add(self._games[name])
        return list(dict.fromkeys(self._games.values()))

    def close(self) -> None:
        """End the workers, so that no engine goes on waiting for one that hangs."""
        for game, thread in self._threads.items():
            game.close()
            thread.shutdown(wait=False, cancel_futures=True)

    def __contains__(self, name: str) -> bool:
        return name in self._games

    def __getitem__(self, name: str) -> Game:
        if (game := self._games.get(name)) is None:
            names = dict.fromkeys(game.name for game in list(self._games.values()))
            others = f", and {openspiel.PREFIX}NAME" if self.on_demand else ""
            raise UnknownNameError(f"no game {quoted(name)}; there are {', '.join(names)}{others}")
        return game

    def thread(self, name: str) -> Executor | None:
        game = self[name]
        return self._threads[game] if isinstance(game, WorkerGame) else None

    async def add_openspiel(self, name: str) -> Game:
        """Load a game that a client has named."""
        thread, loop = ThreadPoolExecutor(1, "game"), asyncio.get_running_loop()
        game = self._games[name] = await loop.run_in_executor(
            thread, openspiel.load, name, self._limits
        )
        self._threads[game] = thread
        return game

    def remove(self, name: str) -> None:
        """Of an idle game that a client has named."""
        game = cast(WorkerGame, self._games.pop(name))
        game.close()
        self._threads.pop(game).shutdown(wait=False)

    async def _add(self, name: str) -> None:
        if name in self._games:
            return
        game = await asyncio.to_thread(load_game, name, self._limits, self._settings.cabt_library)
        taken = game.name != name and game.name in CORE_GAMES
        if taken or self._games.setdefault(game.name, game) is not game:
            raise GameError(f"{name} is called {game.name}, which is another game's name")
        self._games[name] = game
        if isinstance(game, WorkerGame):
            self._threads[game] = ThreadPoolExecutor(1, "game")
