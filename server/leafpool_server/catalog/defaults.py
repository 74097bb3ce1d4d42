"""The defaults that follow the machine."""

import dataclasses
import math
from collections.abc import Sequence

from leafpool_search import Game
from leafpool_search.plugin import WorkerGame, WorkerLimits
from leafpool_server.machine import usable_cores, usable_memory
from leafpool_server.models import Model
from leafpool_server.settings import MEGABYTE, Settings

BASE_MB = 768  # The process takes about this much with torch and small models.
TREES_SHARE = 0.4  # Trees get this much of the rest, which leaves room for messages and neighbours.
MIN_TREE_MEMORY_MB = 64
HOST_SECONDS_PER_LEAF = 8e-6  # A search thread takes up to this long, in deep trees.
MAX_SEARCH_THREADS = 6  # More would mostly wait for the GIL.


def tree_memory_mb(cache_mb: int) -> int:
    spare_mb = usable_memory() // MEGABYTE - BASE_MB - cache_mb
    return max(MIN_TREE_MEMORY_MB, int(TREES_SHARE * spare_mb))


def worker_limits(settings: Settings) -> WorkerLimits:
    """Return the limits of the games in workers, whose number follows this process's cgroups."""
    limits = WorkerLimits(settings.worker_seconds, settings.worker_memory_mb, settings.workers)
    return dataclasses.replace(limits, workers=limits.worker_count(usable_cores(), usable_memory()))


def search_threads(game: Game, models: Sequence[Model]) -> int:
    """Return enough threads to keep one of the devices busy, and leave a core to the event loop."""
    if isinstance(game, WorkerGame):
        return math.ceil(game.workers / len(models))  # Each mostly waits for a worker of its own.
    cost = models[0].cost
    needed = math.ceil(HOST_SECONDS_PER_LEAF / cost.per_row) if cost else MAX_SEARCH_THREADS
    return max(1, min(needed, (usable_cores() - 1) // len(models), MAX_SEARCH_THREADS))
