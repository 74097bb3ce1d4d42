"""Self-play as a load on a server, and what the server's metrics say of it."""

import collections
import contextlib
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import grpc

from benchmarks.positions import mid_game_batches
from benchmarks.server import Served
from leafpool_client import CHANNEL_OPTIONS, position
from leafpool_client.v1.leafpool_pb2 import SelfPlayRequest
from leafpool_client.v1.leafpool_pb2_grpc import LeafpoolServiceStub
from leafpool_search import load_game

# Games begin alike, so their first moves would flatter the cache.
WARM_UP_SECONDS = 10
WINDOW_SECONDS = 15
OPENINGS, TABLES = 4096, 256  # as many tables as one call has by default


class Rates(NamedTuple):
    simulations: float
    model_positions: float
    model_seconds: float  # per second: the busy share


@contextlib.contextmanager
def playing(address: str, game: str) -> Iterator[None]:
    requests, callers = _requests(game)
    with (
        ThreadPoolExecutor(callers) as pool,
        grpc.insecure_channel(address, CHANNEL_OPTIONS) as channel,
    ):
        stub = LeafpoolServiceStub(channel)

        def play() -> None:  # until the channel closes
            for request in requests:
                collections.deque(stub.SelfPlay(request), maxlen=0)

        fleet = [pool.submit(play) for _ in range(callers)]
        time.sleep(WARM_UP_SECONDS)
        yield
        for caller in fleet:
            if caller.done():
                raise RuntimeError("self-play ended early") from caller.exception()


def _requests(game: str) -> tuple[Iterator[SelfPlayRequest], int]:
    """And how many to have under way at once."""
    if game == "shogi":
        return iter([SelfPlayRequest(position=position(game), seeds=range(10**5))]), 1
    # From the empty board a trained network plays the same few games, all out of the cache.
    (openings,) = mid_game_batches(load_game(game), OPENINGS, seed=0)
    return iter(
        [SelfPlayRequest(position=position(game, moves=m), seeds=[0]) for m in openings]
    ), TABLES


def rates(server: Served, game: str) -> Rates:
    names = ("simulations_total", "batch_size_sum", "model_batch_seconds_sum")
    with playing(server.address, game):
        before, started = server.metrics(*names), time.perf_counter()
        time.sleep(WINDOW_SECONDS)
        after, seconds = server.metrics(*names), time.perf_counter() - started
    return Rates(*((end - start) / seconds for start, end in zip(before, after, strict=True)))
