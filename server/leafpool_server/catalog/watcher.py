"""Keeps a game's models in step with the model folder."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from leafpool_server.catalog.folder import Version, examine, scan
from leafpool_server.catalog.stillness import STILL_SECONDS, Stillness
from leafpool_server.models import Model, ModelError

logger = logging.getLogger(__name__)

MAX_START_SECONDS = 3 * STILL_SECONDS  # for files that are being written
START_POLL_SECONDS = 0.1
# Every failure is retried, since a full device raises errors of any class. The longest wait is
# shorter than the window of `LeafpoolModelNotLoaded`, which so fires until the file is mended.
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 2.0, 300.0


class _Retry(NamedTuple):
    version: Version | None = None  # The rest holds only until the file changes.
    delay: float = 0  # It stays 0 for a file that was being written, which is no failure.
    due: float = 0


class Watcher:
    """It polls, since network and container volumes send no events.

    `load` returns a file's copies for all devices, `serve` puts them under a name, and `count` is
    told of each failure. The name `pinned` is left alone.
    """

    def __init__(
        self,
        folder: Path,
        game: str,
        pinned: str | None,
        load: Callable[[str], Awaitable[list[Model]]],
        serve: Callable[[str, list[Model]], None],
        count: Callable[[], None],
    ) -> None:
        self._folder, self._game, self._pinned = folder, game, pinned
        self._load, self._serve, self._count = load, serve, count
        self.names: set[str] = set()  # Each has a file, whether or not that loads.
        self._serving: dict[str, Version] = {}
        self._retries: dict[Path, _Retry] = {}
        self._stillness = Stillness()

    async def start(self) -> None:
        """Serve what is there. A new file may prove still before a lower version serves."""
        deadline = time.monotonic() + MAX_START_SECONDS
        while not await self._update(at_start=True):
            await asyncio.sleep(START_POLL_SECONDS)
            if time.monotonic() > deadline:
                await self._update()
                return

    async def watch(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                await self._update()
            except Exception:  # One look, such as one that runs out of memory, must not end all.
                logger.exception("%s: cannot look into the model folder", self._game)

    async def _update(self, at_start: bool = False) -> bool:
        """Serve the highest version of each model that loads. Return False if the start waits."""
        found = await asyncio.to_thread(scan, self._folder, self._game)
        found.pop(self._pinned or "", None)
        self.names = set(found)
        files = [file for files in found.values() for file in files]
        self._retries = {f.path: self._retries[f.path] for f in files if f.path in self._retries}
        self._stillness.next_look()
        for file in files:  # Lower versions are timed too, so that going back to one takes no wait.
            self._stillness.observe(file, at_start)
        return all([await self._update_model(*model, at_start) for model in found.items()])

    async def _update_model(self, name: str, files: list[Version], at_start: bool) -> bool:
        serving = self._serving.get(name)
        is_deleted = serving and all(file.path != serving.path for file in files)
        for file in files:
            version = file if file.error else await asyncio.to_thread(examine, file.path)
            is_still = self._stillness.observe(version, at_start)
            if version == serving or await self._try(name, version, is_still):
                break
            if serving and version.path == serving.path:
                break  # It is being overwritten, which is no reason to go back a version.
            # With nothing to fall back on, a lower version would serve only until this is still.
            if not is_still and (at_start or is_deleted):
                return False
        return True

    async def _try(self, name: str, version: Version, is_still: bool) -> bool:
        """Serve `version` if its turn has come and it loads."""
        retry = self._retries.get(version.path, _Retry())
        if is_new := retry.version != version:
            retry = _Retry()
        may_load = is_still or (version.has_checksum and is_new)
        if not may_load or time.monotonic() < retry.due:
            return False
        try:
            if version.error:
                raise ModelError(version.error)
            models = await self._load(str(version.path))
        except ModelError as error:
            delay = 0.0
            if is_still and (version.error or await _has_held(version)):
                delay = min(max(2 * retry.delay, FIRST_RETRY_SECONDS), MAX_RETRY_SECONDS)
                message = "%s: a version of %s does not load, and is tried again in %.0f s: %s"
                logger.error(message, self._game, name, delay, error)
                self._count()
            self._retries[version.path] = _Retry(version, delay, time.monotonic() + delay)
            return False
        # Without a checksum, a later write shows that what was read was not the finished file.
        if not (version.has_checksum or await _has_held(version)):
            for model in models:
                await asyncio.to_thread(model.close)
            return False
        self._retries.pop(version.path, None)
        self._serving[name] = version
        self._serve(name, models)
        return True


async def _has_held(version: Version) -> bool:
    return await asyncio.to_thread(examine, version.path) == version
