"""A player's shogi searches on a server that self-play saturates."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks import self_play, sleeping_server
from benchmarks.measure import Options, Peer, Row
from benchmarks.positions import Moves, mid_game_batches
from benchmarks.server import served
from leafpool_client import Client
from leafpool_search import load_game

GAME = "shogi"
SEARCHES = 100
PROGRAMS = {"sleeping model": sleeping_server.__name__, "bundled network": "leafpool_server"}


def run(options: Options) -> Iterator[Row]:
    games, *_ = mid_game_batches(load_game(GAME), SEARCHES, options.seed)
    for model, program in PROGRAMS.items():
        with (
            served("--game", GAME, "--cache-mb", "0", program=program) as server,
            Client(server.address) as client,
        ):
            idle = Peer("on an idle server", _p99(client, games))
            with self_play.playing(server.address, GAME):
                yield Row(f"Search beside self-play, {model}", "ms, p99", _p99(client, games), idle)


def _p99(client: Client, games: list[Moves]) -> float:
    milliseconds = []
    for moves in games:
        started = time.perf_counter()
        client.search(GAME, moves=moves)
        milliseconds.append(1000 * (time.perf_counter() - started))
    return float(np.percentile(milliseconds, 99))
