"""Leafpool as a library: on one core, with no cache, and a network that costs nothing."""

import functools

from benchmarks.measure import Tasks
from benchmarks.positions import Moves
from leafpool_search import Game, Position, Searcher, uniform
from leafpool_search.core.config import SearchConfig


def searches(game: Game, batches: list[list[Moves]], config: SearchConfig) -> Tasks:
    positions = [[game.position(moves=moves) for moves in batch] for batch in batches]
    return searches_of(game, positions, config)


def searches_of(game: Game, batches: list[list[Position]], config: SearchConfig) -> Tasks:
    searcher = Searcher(game, uniform)

    def search(positions: list[Position]) -> int:
        results = searcher.search(positions, config, range(len(positions)))
        return sum(result.stats.simulations for result in results)

    return [functools.partial(search, batch) for batch in batches]
