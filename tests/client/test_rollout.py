"""Servers come and go under a client, which sees no error."""

import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from leafpool_client import Client, search_request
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


@pytest.mark.slow
def test_a_rolling_restart_of_two_servers_loses_no_call_and_no_game():
    games = pb.SelfPlayRequest(position=SEARCH.position, seeds=range(50), parallel_games=1)
    games.max_moves = 4
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(ServerProcess(*SMALL)) for _ in range(2)]
        with Client([server.address for server in servers]) as client, under_load(client, 16):
            eventually(lambda: all(map(answered, servers)))
            for old in servers:
                streams = [client.self_play(games) for _ in range(2)]
                firsts = [next(stream) for stream in streams]
                old.process.terminate()
                for first, stream in zip(firsts, streams, strict=True):
                    assert sorted(game.seed for game in (first, *stream)) == games.seeds
                assert old.process.wait(60) == 0
                new = stack.enter_context(ServerProcess(*SMALL, "--port", port_of(old)))
            eventually(lambda: answered(new))


@pytest.mark.slow
def test_the_calls_of_a_frozen_server_go_to_another(server):
    with ServerProcess(*SMALL) as frozen, Client([frozen.address, server.address]) as client:
        eventually(lambda: client.search(SEARCH) and answered(frozen))
        frozen.process.send_signal(signal.SIGSTOP)
        assert all(client.search(SEARCH, timeout=60).action for _ in range(4))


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
