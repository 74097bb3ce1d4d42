"""Whether shogi self-play keeps a fast device busy. A model that only sleeps stands in for it."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks import self_play, sleeping_server
from benchmarks.measure import Options, Peer, Row
from benchmarks.self_play import ONE_CLIENT, Fleet
from benchmarks.server import served

GAME = "shogi"


class Load(NamedTuple):
    rate: int  # the model's positions a second
    batch: int
    search_threads: int = 1
    fleet: Fleet = ONE_CLIENT


LOADS = (
    Load(sleeping_server.A100_RATE, 256),
    Load(sleeping_server.A100_RATE, 256, fleet=Fleet(clients=64, games_each=8)),
    Load(200_000, 1024),
    Load(200_000, 1024, fleet=Fleet(clients=32, games_each=32)),
    Load(200_000, 1024, search_threads=2),
)


def run(_: Options) -> Iterator[Row]:
    for rate, batch, threads, fleet in LOADS:
        flags = ("--max-batch", str(batch), "--search-threads", str(threads), "--cache-mb", "0")
        speed = {sleeping_server.RATE_VARIABLE: str(rate)}
        with served("--game", GAME, *flags, program=sleeping_server.__name__, **speed) as server:
            fed = self_play.rates(server, GAME, fleet).positions
        load = f"clients: {fleet.clients}, search threads: {threads}"
        work = f"Self-play, {GAME}, sleeping model, {load}"
        yield Row(work, "positions/s", fed, Peer("the model alone", rate))
