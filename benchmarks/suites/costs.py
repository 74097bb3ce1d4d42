"""What single things cost: a leaf by stage, a node, a long history, a large search, a request."""

import collections
import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from benchmarks import library
from benchmarks.measure import Options, Row, best_rates
from benchmarks.positions import mid_game_batches, random_game
from benchmarks.server import FREE_MODELS, serving
from leafpool_client import Client, search_request
from leafpool_search import Analyst, GumbelConfig, Limits, load_game, uniform
from leafpool_search.core.runner import Runner
from leafpool_search.games.shogi.states import ShogiStates
from leafpool_search.gumbel import waves
from leafpool_search.gumbel.forest import GumbelForest

LARGE_SEARCH, LONG_HISTORY = 100_000, 300
STAGES = {
    "select": (waves, "descend"),
    "play and list moves": (ShogiStates, "step"),
    "expand": (waves, "expand"),
    "encode": (ShogiStates, "encode"),
    "back up": (GumbelForest, "deliver"),
    "report": (Runner, "take_finished"),
    "admit, with the mate check": (Runner, "admit"),
}


def run(options: Options) -> Iterator[Row]:
    def each(work: Callable[[], object]) -> float:
        """In seconds."""
        return 1 / best_rates([[lambda: bool([work()])]], options)[0]

    yield from _shogi_stages(options)
    for game in map(load_game, ("connect_four", "shogi")):
        moves = mid_game_batches(game, 1, options.seed)[0][0]
        result = Analyst(game, uniform).analyze("", moves[:4], limits=Limits(nodes=LARGE_SEARCH))
        size = result.analysis.tree_bytes / result.stats.network_evaluations
        yield Row(f"A node with its state and edges, {game.name}", "bytes", size)

    history = random_game(game, options.seed, LONG_HISTORY)
    requests = {
        "initial position": search_request("shogi"),
        f"{LONG_HISTORY} moves of history": search_request("shogi", moves=history),
        f"{LARGE_SEARCH:,} simulations": search_request("shogi", simulations=LARGE_SEARCH),
    }
    with serving(*FREE_MODELS) as address, Client(address) as client:
        for name, request in requests.items():
            seconds = each(lambda request=request: client.search(request))
            yield Row(f"One Search, shogi, {name}", "ms", 1000 * seconds)
    seconds = each(lambda: search_request("shogi", moves=moves, simulations=32))
    yield Row("The client builds a shogi request", "µs", 1e6 * seconds)
    command = [sys.executable, "-m", "leafpool_server", "--help"]
    seconds = each(lambda: subprocess.run(command, check=True, capture_output=True))
    yield Row("leafpool --help", "ms", 1000 * seconds)


def _shogi_stages(options: Options) -> Iterator[Row]:
    game, seconds = load_game("shogi"), collections.Counter[str]()
    tasks = library.searches(game, mid_game_batches(game, 256, options.seed), GumbelConfig())
    tasks[0]()

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            seconds[stage] -= time.perf_counter()
            result = function(*arguments)
            seconds[stage] += time.perf_counter()
            return result

        return call

    with contextlib.ExitStack() as patches:
        for stage, (owner, name) in STAGES.items():
            patches.enter_context(
                mock.patch.object(owner, name, timed(stage, getattr(owner, name)))
            )
        simulations = sum(task() for task in tasks * 20)
    for stage in STAGES:
        yield Row(f"A shogi leaf, 256 x 32: {stage}", "ns", 1e9 * seconds[stage] / simulations)
