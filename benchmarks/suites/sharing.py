"""A player's shogi searches on a server that self-play saturates."""

import random
import time
from collections.abc import Iterator

import numpy as np

from benchmarks import self_play, sleeping_server
from benchmarks.measure import Options, Peer, Row
from benchmarks.positions import Moves, mid_game_batches
from benchmarks.server import Served, served
from leafpool_client import Client
from leafpool_search import load_game

GAME = "shogi"
SEARCHES = 200
PLAYERS_SHARE = 0.1  # of an idle server's time; a player that never paused would take most of it
SERVERS = {
    "bundled network, int8": ("leafpool_server", "int8"),
    "bundled network, float32": ("leafpool_server", "float32"),
    "sleeping model": (sleeping_server.__name__, "auto"),
}


def run(options: Options) -> Iterator[Row]:
    games, *_ = mid_game_batches(load_game(GAME), SEARCHES, options.seed)
    for model, (program, precision) in SERVERS.items():
        flags = ("--game", GAME, "--cache-mb", "0", "--device", "cpu", "--precision", precision)
        with served(*flags, program=program) as server, Client(server.address) as client:
            alone = Peer("alone", self_play.rates(server, GAME).positions)
            pause = min(np.mean(_play(server, client, games[:20], 0)[0]) / PLAYERS_SHARE, 0.15)
            idle, _ = _play(server, client, games, pause)
            with self_play.playing(server.address, GAME):
                busy, left = _play(server, client, games, pause)
        p99, idle_p99 = (1000 * float(np.percentile(each, 99)) for each in (busy, idle))
        yield Row(f"Search beside self-play, {model}", "ms, p99", p99, Peer("idle", idle_p99))
        yield Row(f"Self-play beside a player, {model}", "positions/s", left, alone)


def _play(
    server: Served, client: Client, games: list[Moves], pause: float
) -> tuple[list[float], float]:
    """Return each search's seconds, and the positions a second that others got meanwhile."""
    (before,), began = server.metrics("batch_size_sum"), time.perf_counter()
    seconds, own, dice = [], 0, random.Random(0)
    for moves in games:
        time.sleep(pause * dice.uniform(0.5, 1.5))
        started = time.perf_counter()
        own += client.search(GAME, moves=moves).stats.network_evaluations
        seconds.append(time.perf_counter() - started)
    (after,) = server.metrics("batch_size_sum")
    return seconds, (after - before - own) / (time.perf_counter() - began)
