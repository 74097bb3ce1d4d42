"""Tells when nothing writes to a model's files any more."""

import time
from pathlib import Path

from leafpool_server.catalog.folder import Version
from leafpool_server.models.stamps import Stamp

STILL_SECONDS = 2.0
# At the start, the times of a file count if they are this old, which allows for a slow clock.
LONG_STILL_SECONDS = 60.0


class Stillness:
    """It times files by watching them, since a network volume's clock may differ from this one."""

    def __init__(self) -> None:
        self._since: dict[tuple[Path, Stamp | None], float] = {}  # as of the last look
        self._seen: dict[tuple[Path, Stamp | None], float] = {}  # in this look

    def next_look(self) -> None:
        """Forget the files that have changed or gone."""
        self._since, self._seen = self._seen, {}

    def observe(self, version: Version, at_start: bool) -> bool:
        """Note the state of a version's files, and say whether all of them are still."""
        now = time.monotonic()
        for file in version.stamps:
            since = self._seen.setdefault(file, self._since.get(file, now))
            if at_start and _age(file[1]) >= LONG_STILL_SECONDS:
                self._seen[file] = min(since, now - LONG_STILL_SECONDS)
        return all(now - self._seen[file] >= STILL_SECONDS for file in version.stamps)


def _age(stamp: Stamp | None) -> float:
    return time.time() - max(stamp.modified_ns, stamp.changed_ns) / 1e9 if stamp else 0
