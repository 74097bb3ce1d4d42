"""What an anytime search is asked to do."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from leafpool_search.config import MAX_LEAF_BATCH, SearchConfig
from leafpool_search.errors import InvalidInputError
from leafpool_search.forest import Job
from leafpool_search.game import Position
from leafpool_search.result import SearchResult

MAX_NODES = 10**9  # visits are counted in 32 bits
RANGES = {
    "seconds": (0, 7 * 24 * 3600),
    "nodes": (1, MAX_NODES),
    "depth": (1, 512),
    "memory_bytes": (2**20, 2**40),
}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """A search ends at the first of these that it reaches."""

    seconds: float | None = None
    nodes: int | None = None  # simulations
    depth: int | None = None  # of the deepest simulation
    memory_bytes: int = 2**30

    def __post_init__(self) -> None:
        for field, (low, high) in RANGES.items():
            if (value := getattr(self, field)) is None:
                continue
            if not low <= value <= high:  # NaN fails too
                raise InvalidInputError(f"{field}: {value} is not between {low} and {high}")
            if field != "seconds":
                if value % 1:
                    raise InvalidInputError(f"{field}: {value!r} is not a whole number")
                object.__setattr__(self, field, int(value))  # as for nodes=1e5


class AnytimeJob(Job):
    """Its clock starts now. Any thread may call `stop`.

    `start` and `moves` are those that gave `position`: a kept tree is matched by them.
    """

    def __init__(
        self,
        position: Position,
        config: SearchConfig,
        seed: int | None,
        *,
        start: str,
        moves: Sequence[str],
        limits: Limits,
        open_ended: bool = True,  # else the config's own budget, which the limits may cut short
        prove: bool = True,
        line_count: int = 1,
        tree_key: str = "",  # under which a server keeps the tree for the next search
    ) -> None:
        super().__init__(position, config, seed)
        if open_ended and (config.leaf_batch or 0) > MAX_LEAF_BATCH:  # no budget caps it
            raise InvalidInputError(
                f"leaf_batch: {config.leaf_batch} is over the limit of {MAX_LEAF_BATCH}"
            )
        self.history = (start, *moves)
        self.terms = (config, prove, limits.memory_bytes)  # a tree is kept only under the same
        self.limits, self.open_ended, self.prove = limits, open_ended, prove
        self.line_count, self.tree_key = line_count, tree_key
        self.started_at = time.monotonic()
        self.stopped = False
        self.progress_seconds = math.inf
        self.on_progress: Callable[[SearchResult], object] = lambda result: None

    def stop(self) -> None:
        """Ask for the result as soon as the leaves in flight are back."""
        self.stopped = True
