"""Games in worker processes: plug-ins, and OpenSpiel's.

The rows beside another Leafpool need --baseline.
"""

import contextlib
import functools
import json
import os
import random
import subprocess
import sys
from collections.abc import Callable, Iterator

from benchmarks import library
from benchmarks.measure import Options, Peer, Row, race
from benchmarks.positions import Moves
from benchmarks.server import run_from
from leafpool_search import (
    CHANCE,
    Game,
    Position,
    default_config,
    load_game,
)
from leafpool_search.plugin import WorkerLimits
from leafpool_search.plugin.replay import KEPT_STATES

SEARCHES = 32
# By game, the plies of random play before a search.
OPENSPIEL = {"othello": 20, "chess": 20, "backgammon": 20, "kuhn_poker": 2, "gin_rummy": 30}
BATCH = 256
# By game, the least and the most plies of random play before a search.
MID_GAME_PLIES = {
    "benchmarks.bitboard_hex:Hex": (20, 40),
    "examples.prize_duel:OpenPrizeDuel": (0, 3),
    "examples.prize_duel:PrizeDuel": (8, 11),
    "openspiel:connect_four": (8, 20),
}


def run(options: Options) -> Iterator[Row]:
    rng = random.Random(options.seed)
    for name, span in MID_GAME_PLIES.items():
        games = _mid_games(load_game(name), span, rng)
        yield from _cpu_rows(name, games, options)
        yield _two_workers_beside_one(name, games[:BATCH], options)
    for name, plies in OPENSPIEL.items():
        game = load_game(f"openspiel:{name}")
        yield _row(game, functools.partial(_after_random_moves, game, plies, rng), options)


def _mid_games(game: Game, span: tuple[int, int], rng: random.Random) -> list[Moves]:
    """Return more positions than a worker keeps."""
    games: list[Moves] = []
    while len(games) < KEPT_STATES + BATCH:
        moves = _random_moves(game, rng.randint(*span), rng)
        games += [] if game.position(moves=moves).outcome else [moves]
    return games


def _two_workers_beside_one(name: str, games: list[Moves], options: Options) -> Row:
    two, one = (load_game(name, WorkerLimits(workers=count)) for count in (2, 1))
    ours, theirs = (library.searches(game, [games], default_config(game)) for game in (two, one))
    return race(f"{two.name}, two workers", "simulations/s", ours, {"one": theirs}, options)


def _cpu_rows(name: str, games: list[Moves], options: Options) -> Iterator[Row]:
    """A worker keeps the last roots, as in self-play. It replays the moves of any other."""
    game = load_game(name)
    batches = [games[start : start + BATCH] for start in range(0, len(games), BATCH)]
    trees = [{}, run_from(options.baseline)] if options.baseline else [{}]
    for roots, chosen in (("known", batches[:1]), ("new", batches)):
        with contextlib.ExitStack() as stack:
            timers = [stack.enter_context(_timer(name, chosen, tree)) for tree in trees]
            rounds = [[rate(options.seconds) for rate in timers] for _ in range(options.rounds)]
        ours, *theirs = map(max, zip(*rounds, strict=True))
        work = f"{game.name}, {BATCH} x {default_config(game).budget}, {roots} roots"
        peer = Peer("the baseline", theirs[0]) if theirs else None
        yield Row(work, "simulations per CPU second", ours, peer)


@contextlib.contextmanager
def _timer(
    name: str, batches: list[list[Moves]], environment: dict[str, str]
) -> Iterator[Callable[[float], float]]:
    command, pipe = [sys.executable, "-m", "benchmarks.plug_in_rate"], subprocess.PIPE
    with subprocess.Popen(
        command, env=os.environ | environment, stdin=pipe, stdout=pipe, text=True
    ) as child:

        def rate(seconds: float) -> float:
            print(seconds, file=child.stdin, flush=True)
            return float(child.stdout.readline())

        print(json.dumps([name, batches]), file=child.stdin)
        yield rate


def _row(game: Game, draw: Callable[[], Position], options: Options) -> Row:
    positions: list[Position] = []
    while len(positions) < SEARCHES:
        if (position := draw()).outcome is None:
            positions.append(position)
    halving = {"root_selection": "gumbel_sequential_halving"}  # Poker has another default.
    config = default_config(game, **halving if game.default_search == "ismcts" else {})
    work = f"{game.name}, {game.default_search}, {SEARCHES} x {config.budget}"
    return race(work, "simulations/s", library.searches_of(game, [positions], config), {}, options)


def _after_random_moves(game: Game, plies: int, rng: random.Random) -> Position:
    return game.position(moves=_random_moves(game, plies, rng))


def _random_moves(game: Game, plies: int, rng: random.Random) -> Moves:
    moves: Moves = []
    while not (position := game.position(moves=moves)).outcome:
        if len(moves) >= plies and position.mover != CHANCE:
            break
        moves.append(rng.choice(game.legal_actions(position)))
    return moves
