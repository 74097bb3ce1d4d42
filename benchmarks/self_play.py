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
from leafpool_client.options import search_config
from leafpool_client.v1.leafpool_pb2 import SelfPlayRequest
from leafpool_client.v1.leafpool_pb2_grpc import LeafpoolServiceStub
from leafpool_search import load_game

# Games begin alike, so their first moves would flatter the cache.
WARM_UP_SECONDS = 5
WINDOW_SECONDS = 10
OPENINGS, TABLES = 4096, 256  # as many tables as one call has by default
SEEDS = 3 * 10**5
# Channels of one process would share a connection, and so one share of the batches.
OWN_CONNECTION = (*CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1))


class Fleet(NamedTuple):
    clients: int = 1
    games_each: int | None = None  # at once; the server's default if None
    simulations: int | None = None  # of each shogi search
    from_the_start: bool = False  # as shogi always is; other games begin at distinct openings


ONE_CLIENT = Fleet()


class Rates(NamedTuple):
    simulations: float
    positions: float  # that reached the model
    model_seconds: float  # per second: the busy share


@contextlib.contextmanager
def playing(
    address: str, game: str, fleet: Fleet = ONE_CLIENT, warm_up: float = WARM_UP_SECONDS
) -> Iterator[None]:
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
        time.sleep(warm_up)
        yield
        for caller in callers:
            if caller.done():
                raise RuntimeError("self-play ended early") from caller.exception()


def _requests(game: str, fleet: Fleet) -> tuple[Iterator[SelfPlayRequest], int]:
    """And how many to have under way at once."""
    if game == "shogi" or fleet.from_the_start:
        requests = [
            SelfPlayRequest(
                position=position(game),
                seeds=range(client, SEEDS, fleet.clients),
                columns=True,
                parallel_games=fleet.games_each,
                config=search_config(simulations=fleet.simulations),
            )
            for client in range(fleet.clients)
        ]
        return iter(requests), fleet.clients
    # From the empty board the cache would answer the first moves, and the peer has no cache.
    (openings,) = mid_game_batches(load_game(game), OPENINGS, seed=0)
    return iter(
        [SelfPlayRequest(position=position(game, moves=m), seeds=[0]) for m in openings]
    ), TABLES


def rates(
    server: Served, game: str, fleet: Fleet = ONE_CLIENT, seconds: float = WINDOW_SECONDS
) -> Rates:
    with playing(server.address, game, fleet, min(seconds, WARM_UP_SECONDS)):
        before, started = _after_next_batch(server)
        time.sleep(seconds)
        after, ended = _after_next_batch(server)
    return Rates(*((new - old) / (ended - started) for old, new in zip(before, after, strict=True)))


def _after_next_batch(server: Served) -> tuple[list[float], float]:
    """A window must hold whole batches, since a large network's take a good part of a second."""
    names = ("simulations_total", "batch_size_sum", "model_batch_seconds_sum")
    first, deadline = server.metrics(*names), time.perf_counter() + WINDOW_SECONDS
    while (now := time.perf_counter()) < deadline:
        if (totals := server.metrics(*names))[1] != first[1]:
            return totals, now
    raise RuntimeError("self-play has stalled")
