"""The versions that requests name by the `model_version` of a reply."""

import asyncio
import contextlib
import functools
import logging
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from leafpool_search import UnknownNameError
from leafpool_search.errors import quoted
from leafpool_server.catalog.folder import Version, examine, scan
from leafpool_server.catalog.on_demand import OnDemand
from leafpool_server.engine import Engine
from leafpool_server.models import ModelError
from leafpool_server.models.loading import file_version
from leafpool_server.settings import Settings

logger = logging.getLogger(__name__)

_VERSION_OF_A_FILE = re.compile(r".+@[0-9a-f]{8}")
_Key = tuple[str, str]  # a game's name and a version


class Versions:
    """Each has an engine of its own, since the engine of a name moves on to newer versions.

    `start` takes a game's name, a version and its path. It returns an engine for exactly that
    version, or raises `ModelError`. `stop` ends such an engine.
    """

    def __init__(
        self,
        settings: Settings,
        start: Callable[[str, str, str | None], Awaitable[Engine]],
        stop: Callable[[Engine], object],
    ) -> None:
        self._settings, self._start, self._stop = settings, start, stop
        self.engines: dict[_Key, Engine] = {}
        # These are the defaults that the folder may replace, each with its path for `load_model`.
        self._defaults: dict[_Key, str | None] = {}
        self._places = OnDemand(
            settings.max_versions, "named versions", self._find, self._load, self._unload
        )
        self._reading = asyncio.Lock()  # Calls that name a new version together read it once.

    def add_default(self, game: str, version: str, path: str | None) -> None:
        self._defaults[game, version] = path

    async def use(self, game: str, model: str) -> None:
        """If `model` is a version, load it, and keep it until the calling task ends."""
        if (game, model) in self._defaults or _VERSION_OF_A_FILE.fullmatch(model):
            await self._places.use((game, model))

    def remove_game(self, game: str) -> None:
        """Forget the versions of a game that is idle."""
        self._defaults = {key: path for key, path in self._defaults.items() if key[0] != game}
        for key in [key for key in self.engines if key[0] == game]:
            self._places.remove(key)

    def close(self) -> None:
        self._places.close()

    async def _find(self, key: _Key) -> str | None:
        if key in self._defaults:
            return self._defaults[key]
        async with self._reading:
            return str(await asyncio.to_thread(_find_file, self._settings, *key))

    async def _load(self, key: _Key) -> None:
        game, version = key
        try:
            self.engines[key] = await self._start(game, version, await self._find(key))
        except ModelError as error:
            logger.error("%s: the version %s does not load: %s", game, version, error)
            raise UnknownNameError(
                f"the version {quoted(version)} of {game} does not load; see the server's log"
            ) from None

    def _unload(self, key: _Key) -> None:
        self._stop(self.engines.pop(key))


def _find_file(settings: Settings, game: str, version: str) -> Path:
    """The text of a client is only compared with the files that there are, and is never a path."""
    paths = list(settings.version_files)
    if settings.model_folder is not None:
        paths += (
            file.path for files in scan(settings.model_folder, game).values() for file in files
        )
    namesakes = [path for path in paths if path.stem == version.rpartition("@")[0]]
    for file in map(examine, namesakes):
        with contextlib.suppress(OSError, ModelError):  # It is damaged, or has just been deleted.
            if not file.error and _version_of(file) == version:
                return file.path
    cause = "its file has other contents now" if namesakes else "it is not in the model folder"
    raise UnknownNameError(f"no version {quoted(version)} for {game}: {cause}")


@functools.lru_cache(maxsize=1024)
def _version_of(file: Version) -> str:
    """Each state of a file is read once, however many wrong digests clients send."""
    return file_version(file.path)
