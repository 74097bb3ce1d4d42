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
SEEDS = 10**5
# Channels of one process would share a connection, and so one share of the batches.
OWN_CONNECTION = (*CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1))


class Fleet(NamedTuple):
    clients: int = 1
    games_each: int | None = None  # at once; the server's default if None


ONE_CLIENT = Fleet()


class Rates(NamedTuple):
    simulations: float
    model_positions: float
    model_seconds: float  # per second: the busy share


@contextlib.contextmanager
def playing(address: str, game: str, fleet: Fleet = ONE_CLIENT) -> Iterator[None]:
    requests, calls = _requests(game, fleet)
    with ThreadPoolExecutor(calls) as pool, contextlib.ExitStack() as channels:
        stubs = [
            LeafpoolServiceStub(
                channels.enter_context(grpc.insecure_channel(address, OWN_CONNECTION))
            )
            for _ in range(fleet.clients)
        ]

        def play(stub: LeafpoolServiceStub) -> None:  # until the channel closes
            for request in requests:
                collections.deque(stub.SelfPlay(request), maxlen=0)

        callers = [pool.submit(play, stubs[call % fleet.clients]) for call in range(calls)]
        time.sleep(WARM_UP_SECONDS)
        yield
        for caller in callers:
            if caller.done():
                raise RuntimeError("self-play ended early") from caller.exception()


def _requests(game: str, fleet: Fleet) -> tuple[Iterator[SelfPlayRequest], int]:
    """And how many to have under way at once."""
    if game == "shogi":
        requests = [
            SelfPlayRequest(
                position=position(game),
                seeds=range(client, SEEDS, fleet.clients),
                parallel_games=fleet.games_each,
            )
            for client in range(fleet.clients)
        ]
        return iter(requests), fleet.clients
    # From the empty board a trained network plays the same few games, all out of the cache.
    (openings,) = mid_game_batches(load_game(game), OPENINGS, seed=0)
    return iter(
        [SelfPlayRequest(position=position(game, moves=m), seeds=[0]) for m in openings]
    ), TABLES


def rates(server: Served, game: str, fleet: Fleet = ONE_CLIENT) -> Rates:
    names = ("simulations_total", "batch_size_sum", "model_batch_seconds_sum")
    with playing(server.address, game, fleet):
        before, started = server.metrics(*names), time.perf_counter()
        time.sleep(WINDOW_SECONDS)
        after, seconds = server.metrics(*names), time.perf_counter() - started
    return Rates(*((end - start) / seconds for start, end in zip(before, after, strict=True)))
