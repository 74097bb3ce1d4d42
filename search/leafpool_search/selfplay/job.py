"""A request for games of self-play, and the ways in which they come back."""

import collections
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from leafpool_search.core.config import SearchConfig
from leafpool_search.core.job import Work
from leafpool_search.core.referee import Opening
from leafpool_search.selfplay.config import PlayConfig
from leafpool_search.selfplay.games import Games

MAX_UNSENT = 2
GAME_BYTES = 2048  # A game takes about this much before it has a tree or a move.


@dataclass(eq=False)
class SelfPlayJob(Work[int]):
    """Games from `openings` with one config, until `seeds` is empty. Its result is their number.

    Several jobs may share their `seeds`. `on_games` is called on the forest's thread. Its receiver
    must `release` `credit` when it has dealt with them, or no more games end and begin.
    `on_progress` is called there too, at most every `progress_seconds`, if a game has advanced.
    """

    openings: Sequence[Opening]
    config: SearchConfig
    max_moves: int
    parallel_games: int
    seeds: collections.deque[int]
    on_games: Callable[["SelfPlayJob", Games], object]
    play: PlayConfig = field(default_factory=PlayConfig)
    credit: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MAX_UNSENT))
    failed_seed: int | None = None  # This is the seed of the game that failed first.
    progress_seconds: float = math.inf
    on_progress: Callable[[], object] = lambda: None

    def __post_init__(self) -> None:
        self.nbytes = GAME_BYTES * self.parallel_games
        self.fast_config = self.play.fast_search(self.config)

    @property
    def expected_bytes(self) -> int:
        return self.config.tree_bytes(self.openings[0].position.game)
