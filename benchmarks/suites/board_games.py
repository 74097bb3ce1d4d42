"""The built-in board games as a library, beside the peers, per CPU second.

The row beside MiniZero needs --minizero.
"""

import dataclasses
import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

from benchmarks import library
from benchmarks.measure import Options, Row, race
from benchmarks.peers import mctx_pgx, minizero
from benchmarks.positions import Moves, mid_game_batches
from leafpool_search import Game, GumbelConfig, load_game

SEARCHES, CONFIG = 256, GumbelConfig(simulations=32)
UNIT = "simulations/CPU s"
# These are mctx's best sizes of group. Each takes seconds to compile.
GROUP_SIZES = {"othello": (8, 64), "hex": (8, 64), "go_9x9": (1, 8), "go_19x19": (1,)}
EXAMPLE = "examples.tic_tac_toe:TIC_TAC_TOE"


def run(options: Options) -> list[Row]:
    """Measure in a new process, where JAX has one thread.

    With more, mctx spends up to half of its CPU time on threads that wait for each other.
    """
    with (
        mock.patch.dict(os.environ, PJRT_NPROC="1"),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(_measure, options).result()


def _measure(options: Options) -> list[Row]:
    return list(_rows(dataclasses.replace(options, clock=time.process_time)))


def _rows(options: Options) -> Iterator[Row]:
    for name, sizes in GROUP_SIZES.items():
        game = load_game(name)
        batches = mid_game_batches(game, SEARCHES, options.seed, count=SEARCHES)
        peers = mctx_pgx.contenders(game, batches, CONFIG, sizes)
        yield race(_work(game), UNIT, library.searches(game, batches, CONFIG), peers, options)
        if name == "hex" and options.minizero:
            yield _beside_minizero(game, batches, options)
    yield _example_beside_connect_four(options)


def _beside_minizero(game: Game, batches: list[list[Moves]], options: Options) -> Row:
    assert options.minizero is not None
    with minizero.searches(options.minizero, batches, CONFIG.simulations) as (tasks, its_clock):
        both = dataclasses.replace(options, clock=lambda: time.process_time() + its_clock())
        ours = library.searches(game, batches, CONFIG)
        return race(_work(game), UNIT, ours, {minizero.NAME: tasks}, both)


def _example_beside_connect_four(options: Options) -> Row:
    example, built_in = games = load_game(EXAMPLE), load_game("connect_four")
    ours, theirs = (
        library.searches(
            game, mid_game_batches(game, SEARCHES, options.seed, count=SEARCHES), CONFIG
        )
        for game in games
    )
    return race(_work(example), UNIT, ours, {f"Leafpool's {built_in.name}": theirs}, options)


def _work(game: Game) -> str:
    return f"Library, {game.name}, {SEARCHES} x {CONFIG.simulations}"
