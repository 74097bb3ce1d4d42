"""Loads games and models, gives them engines, and swaps versions."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Coroutine
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

from leafpool_search import Game, LeafpoolError, UnknownNameError
from leafpool_search.errors import quoted
from leafpool_search.games import openspiel
from leafpool_server.catalog import defaults
from leafpool_server.catalog.folder import DEFAULT_MODEL
from leafpool_server.catalog.games import Games
from leafpool_server.catalog.on_demand import OnDemand
from leafpool_server.catalog.reclaimer import Reclaimer
from leafpool_server.catalog.versions import Versions
from leafpool_server.catalog.warm_up import warm_up
from leafpool_server.catalog.watcher import Watcher
from leafpool_server.engine import Engine, Memory
from leafpool_server.errors import StoppedError
from leafpool_server.metrics import Metrics
from leafpool_server.models import Model, ModelError, load_model
from leafpool_server.models.loading import PLAYOUTS, UNIFORM, bundled_file, file_version
from leafpool_server.settings import MEGABYTE, Settings, StartupError

logger = logging.getLogger(__name__)

ON_DEMAND_LABEL = "openspiel"  # in the metrics, for all the games that clients name
VERSIONS_LABEL = "by_version"  # in the metrics, for all the versions that clients name
# Those versions have this share of `cache_mb` on top of it, since a new split empties every cache.
VERSIONS_CACHE_SHARE = 0.25


class Catalog:
    """Any thread may look things up. All else belongs to the event loop."""

    def __init__(self, settings: Settings, memory: Memory, metrics: Metrics) -> None:
        self._settings, self.memory, self._metrics = settings, memory, metrics
        self.failed = asyncio.Event()  # an engine has crashed
        self._games = Games(settings)
        self._on_demand = OnDemand[str](
            settings.max_openspiel_games,
            "OpenSpiel games",
            lambda name: asyncio.to_thread(openspiel.check_name, name),
            self._add,
            self._remove,
        )
        self._versions = Versions(
            settings, self._version_engine, lambda engine: self._start(engine.stop())
        )
        self._served: dict[tuple[str, str], Engine] = {}  # by game and name
        self._default_names: dict[str, str] = {}  # by game
        self._engines: set[Engine] = set()  # those that are stopping too
        self._tasks: set[asyncio.Task[None]] = set()
        self._watching: dict[str, asyncio.Task[None]] = {}  # by game
        # These games compile at their first request, so that a start does not wait for them.
        self._cold: dict[str, asyncio.Task[None] | None] = {}
        self._deferred: dict[str, str] = {}  # Their bundled networks' versions load only then.
        self._loading = asyncio.Lock()  # Loads wait here, and not on threads that calls need.
        self._reclaimer = Reclaimer()

    async def open(self) -> None:
        """Load the games and their models, and compile the kernels."""
        settings = self._settings
        try:
            games = await self._games.open()
            paths = {self._games[name].name: path for name, path in settings.models.items()}
            self._default_names = {name: Path(path).stem for name, path in paths.items()}
            folder = settings.model_folder
            if folder is not None and not await asyncio.to_thread(folder.is_dir):
                raise StartupError(f"--models: {folder} is not a folder")
            in_folder = await asyncio.gather(*map(self._watch, games))
            for game, names in zip(games, in_folder, strict=True):
                is_cold = game in self._games.unnamed and not names
                if is_cold and (bundled := bundled_file(game)):
                    self._deferred[game.name] = version = file_version(bundled)
                    self._versions.add_default(game.name, version, None)
                elif (name := self._default_name(game)) not in names:
                    models = await self._load(game, path := paths.get(game.name))
                    self._serve(game, name, models)
                    self._versions.add_default(game.name, models[0].version, path)
                if is_cold:
                    self._cold[game.name] = None
                else:
                    await self._warm_up(game)
        except (LeafpoolError, ModelError) as error:
            raise StartupError(str(error)) from None
        if self._games.on_demand:
            self._metrics.for_engine(ON_DEMAND_LABEL, DEFAULT_MODEL)  # registers its series

    def hurry(self) -> None:
        for engine in self._engines:
            engine.hurry()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._on_demand.close()
        self._versions.close()
        self._games.close()
        await asyncio.gather(*(engine.stop() for engine in self._engines))

    async def prepare(self, name: str, model: str = "") -> Executor | None:
        """Call this before reading a request. Its game and model stay loaded until this task ends.

        Unless the game is compiled, its positions must be read on the thread that this returns.
        """
        named_by_client = name in self._on_demand or name not in self._games
        if named_by_client and self._games.on_demand and name.startswith(openspiel.PREFIX):
            await self._on_demand.use(name)
        if name in self._cold:
            task = self._cold[name] or self._start(self._first_use(self.game(name)))
            self._cold[name] = task
            await asyncio.shield(task)  # Others may wait for it too.
            self._cold.pop(name, None)
        if model and self._find_engine(game := self.game(name), model) is None:
            await self._versions.use(game.name, model)
        return self._games.thread(name)

    def game(self, name: str) -> Game:
        return self._games[name]

    def is_name_of(self, game: Game, name: str) -> bool:
        return name in self._games and self._games[name] is game

    def engine(self, game: Game, name: str) -> Engine:
        """Return the engine of the model with that name or version, or else of the default."""
        served = self._find_engine(game, name) or self._versions.engines.get((game.name, name))
        if served is None:
            if name in ("", self._default_name(game)):  # Another server may have it.
                raise StoppedError(f"no file of the default model of {game.name} has loaded")
            names = ", ".join(each.name for each in self.engines if each.game is game)
            raise UnknownNameError(f"no model {quoted(name)} for {game.name}; there are {names}")
        return served

    def is_default(self, engine: Engine) -> bool:
        return engine.name == self._default_name(engine.game)

    @property
    def engines(self) -> list[Engine]:
        return list(self._served.values())

    @property
    def deferred_defaults(self) -> dict[str, str]:
        """The version of each game's default that will load at the game's first request."""
        deferred = self._deferred.items()
        return {game: each for game, each in deferred if (game, DEFAULT_MODEL) not in self._served}

    def _default_name(self, game: Game) -> str:
        return self._default_names.get(game.name, DEFAULT_MODEL)

    def _find_engine(self, game: Game, name: str) -> Engine | None:
        """Return the engine with that name, or the default if it has that version for good."""
        default_name = self._default_name(game)
        if engine := self._served.get((game.name, name or default_name)):
            return engine
        is_fixed = self._settings.model_folder is None or game.name in self._default_names
        default = self._served.get((game.name, default_name))
        return default if is_fixed and default and default.version == name else None

    async def _first_use(self, game: Game) -> None:
        if game.name in self.deferred_defaults:
            try:
                models = await self._load(game, None)
            except ModelError as error:
                logger.error("%s: the bundled network does not load: %s", game.name, error)
                self._load_failed(game)
                self._cold[game.name] = None  # The next request tries again.
                raise StoppedError(f"the default model of {game.name} has not loaded") from None
            if game.name in self.deferred_defaults:
                self._serve(game, DEFAULT_MODEL, models)
            else:  # The model folder has brought a default meanwhile.
                for model in models:
                    model.close()
        await self._warm_up(game)

    async def _warm_up(self, game: Game) -> None:
        plays_out = any(each.version == PLAYOUTS for each in self.engines if each.game is game)
        await asyncio.to_thread(warm_up, game, plays_out)

    async def _watch(self, game: Game) -> set[str]:
        """Serve a game's models from the folder, from now on. Return the names that have files."""
        if self._settings.model_folder is None:
            return set()
        watcher = Watcher(
            self._settings.model_folder,
            game.name,
            self._default_names.get(game.name),
            functools.partial(self._load, game),
            functools.partial(self._serve, game),
            functools.partial(self._load_failed, game),
        )
        await watcher.start()
        self._watching[game.name] = self._start(watcher.watch(self._settings.poll_seconds))
        return watcher.names

    async def _add(self, name: str) -> None:
        """Serve a game that a client has named, from the folder or else with `uniform`."""
        game = await self._games.add_openspiel(name)
        if DEFAULT_MODEL not in await self._watch(game):
            model = load_model(game, UNIFORM, max_batch=self._settings.max_batch)
            self._use(game, DEFAULT_MODEL, [model])
            self._versions.add_default(name, model.version, UNIFORM)

    def _remove(self, game: str) -> None:
        if watching := self._watching.pop(game, None):
            watching.cancel()
        self._versions.remove_game(game)
        self._games.remove(game)
        for model in [model for model in self._served if model[0] == game]:
            self._start(self._served.pop(model).stop())
            self._metrics.unloaded(*model)
        self._share_cache()

    def _serve(self, game: Game, name: str, models: list[Model]) -> None:
        """Serve and announce a model that the operator has chosen."""
        engine = self._use(game, name, models)
        self._share_cache()
        self._metrics.serving(game.name, name, engine.version, len(models), len(engine.threads))
        logger.info("%s, model %s: %s", game.name, name, models[0].description)

    def _use(self, game: Game, name: str, models: list[Model]) -> Engine:
        """Put a version under `name`. The one before it finishes the jobs that it has."""
        if engine := self._served.get((game.name, name)):
            engine.use(models)
        else:
            engine = self._served[game.name, name] = self._new_engine(game, name, models, name)
        return engine

    async def _version_engine(self, name: str, version: str, path: str | None) -> Engine:
        """Start an engine that keeps one version of the game `name`."""
        await self.prepare(name)  # The game stays loaded, even if the call that asked has ended.
        game, settings = self.game(name), self._settings
        try:
            models = await self._load(game, path, version)
        except ModelError:
            self._load_failed(game)
            raise
        engine = self._new_engine(game, version, models, VERSIONS_LABEL)
        cache_bytes = int(VERSIONS_CACHE_SHARE * settings.cache_mb * MEGABYTE)
        if version not in (PLAYOUTS, UNIFORM):
            engine.resize_cache(cache_bytes // settings.max_versions)
        logger.info("%s, by version: %s", name, models[0].description)
        return engine

    def _load_failed(self, game: Game) -> None:
        self._metrics.load_failed(game.name)
        self._reclaimer.model_ended()  # What the attempt left on the device could fail the next.

    async def _load(self, game: Game, path: str | None, version: str = "") -> list[Model]:
        async with self._loading:
            return await asyncio.to_thread(self._load_copies, game, path, version)

    def _load_copies(self, game: Game, path: str | None, version: str) -> list[Model]:
        """Return a copy for each device. All have one version, which is `version` if given."""
        settings, models = self._settings, []
        with contextlib.ExitStack() as on_failure:
            for device in settings.devices:
                model = load_model(
                    game,
                    path,
                    device=device,
                    precision=settings.precision,
                    max_batch=settings.max_batch,
                    threads=settings.threads,
                    calibration=settings.calibration,
                    prefers_int8=settings.prefers_int8,
                )
                on_failure.callback(model.close)
                models.append(model)
            if {model.version for model in models} != {version or models[0].version}:
                raise ModelError(f"{path}: changed while it was being loaded")
            on_failure.pop_all()
        return models

    def _new_engine(self, game: Game, name: str, models: list[Model], label: str) -> Engine:
        game_label = ON_DEMAND_LABEL if game.name in self._on_demand else game.name
        threads = self._settings.search_threads or defaults.search_threads(game, models)
        engine = Engine(
            game,
            name,
            models,
            threads,
            self.memory,
            self._metrics.for_engine(game_label, label),
            self._settings.batch_seconds,
            self._reclaimer.model_ended,
        )
        self._engines.add(engine)

        def forget(ended: asyncio.Future[Exception | None]) -> None:
            self._engines.remove(engine)
            if ended.result() is not None:
                self.failed.set()

        engine.ended.add_done_callback(forget)
        return engine

    def _share_cache(self) -> None:
        """Evenly, but for playouts and the games on `uniform` only for want of a model."""
        chosen = self._default_names
        engines = [
            each
            for each in self.engines
            if each.version != PLAYOUTS and (each.version != UNIFORM or each.game.name in chosen)
        ]
        for engine in engines:
            engine.resize_cache(self._settings.cache_mb * MEGABYTE // len(engines))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task
