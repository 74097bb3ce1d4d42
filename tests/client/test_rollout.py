"""Servers come and go under a client, which sees no error."""

import asyncio
import collections
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

from leafpool_client import AsyncClient, Client, position, search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from support.dns import NameServer
from support.server import ServerProcess, eventually

SMALL = ("--game", "connect_four", "--model", "connect_four=uniform")
SEARCH = search_request("connect_four")


def port_of(server):
    return server.address.rpartition(":")[2]


def answered(server):
    return server.metric("requests_total", method="Search", code="OK")


@contextlib.contextmanager
def under_load(client, callers):
    """Keep calling during the block, and then raise the first error."""
    done = threading.Event()

    def keep_calling(number):
        while not done.wait(0.02):
            replies = client.search_batch([SEARCH] * 2) if number % 2 else [client.search(SEARCH)]
            assert {sum(reply.visits) for reply in replies} == {32}

    with ThreadPoolExecutor(callers) as pool:
        results = pool.map(keep_calling, range(callers))
        try:
            yield
        finally:
            done.set()
        list(results)


def test_a_rolling_restart_of_two_servers_loses_no_call_and_no_game():
    games = pb.SelfPlayRequest(position=position("connect_four"), parallel_games=2, max_moves=4)
    games.seeds[:] = [*range(3000), 7]
    games.config.gumbel.simulations = 2

    async def play_across_restarts(addresses):
        async with AsyncClient(addresses) as client:
            stream = client.self_play(games)
            first = await anext(stream)
            await asyncio.to_thread(restart_all)
            return [first, *[game async for game in stream]]

    def restart_all():
        for old in servers:
            old.process.terminate()
            assert old.process.wait(60) == 0
            new = stack.enter_context(ServerProcess(*flags, "--port", port_of(old)))
        eventually(lambda: answered(new))

    flags = (*SMALL, "--grace-seconds", 3)
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(ServerProcess(*flags)) for _ in range(2)]
        addresses = [server.address for server in servers]
        with Client(addresses) as client, under_load(client, 16):
            stream = client.self_play(games)
            first = next(stream)
            played = asyncio.run(play_across_restarts(addresses)), [first, *stream]
    for each in played:
        assert collections.Counter(game.seed for game in each) == collections.Counter(games.seeds)


def test_a_client_finds_a_server_that_joins_a_name_and_its_streams_are_not_cut():
    flags = (*SMALL, "--connection-seconds", 1)
    with (
        ServerProcess(*flags) as first,
        ServerProcess(*flags, "--host", "127.0.0.2", "--port", port_of(first)) as second,
        NameServer("127.0.0.1") as names,
        Client(names.target(port_of(first))) as client,
        client.analyze("connect_four", prove=False, priority="background") as analysis,
        under_load(client, 4),
    ):
        eventually(lambda: answered(first))
        assert not answered(second)
        names.hosts = ("127.0.0.1", "127.0.0.2")
        eventually(lambda: answered(second), timeout=25)  # gRPC's own pause would be 30 s.
        analysis.stop()
        assert analysis.result().stop_reason == pb.STOP_REASON_STOPPED
