"""Both clients share calls among servers and retry, by gRPC's own policies."""

import asyncio
import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

import leafpool_client as lc
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_client.v1 import leafpool_pb2_grpc
from support.ports import refusing_address
from support.server import ServerProcess, eventually

STATUS = health_pb2.HealthCheckResponse


class Stand(leafpool_pb2_grpc.LeafpoolServiceServicer):
    """A server that answers with its address, once it has failed with each of `failures`."""

    def __init__(self, host):
        self.failures, self.calls = [], 0
        self.health, self.server = health.HealthServicer(), grpc.server(ThreadPoolExecutor(4))
        leafpool_pb2_grpc.add_LeafpoolServiceServicer_to_server(self, self.server)
        health_pb2_grpc.add_HealthServicer_to_server(self.health, self.server)
        self.address = f"{host}:{self.server.add_insecure_port(f'{host}:0')}"
        self.server.start()

    def Search(self, request, context):
        self.calls += 1
        if self.failures:
            context.abort(self.failures.pop(0), "not now")
        return pb.SearchResponse(action=self.address)

    def SelfPlay(self, request, context):
        """Send the last two games, and leave the others as a server that stops does."""
        if not request.seeds:
            self.Analyze(request, context)
        yield from (pb.SelfPlayResponse(seed=seed) for seed in request.seeds[-2:])
        if request.seeds[:-2]:
            context.abort(grpc.StatusCode.UNAVAILABLE, "stopping")

    def Analyze(self, requests, context):
        self.server.stop(None)  # as if it died before its first reply
        return iter(())


@pytest.fixture
def stand():
    with contextlib.ExitStack() as stack:

        def start(host="127.0.0.1"):
            started = Stand(host)
            stack.callback(started.server.stop, None)
            return started

        yield start


@pytest.fixture(params=["sync", "asyncio"])
def connect(request):
    """Gives a function that makes some calls, and returns who answered each."""

    async def create(addresses):
        return lc.AsyncClient(addresses)

    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:

        def connect(addresses):
            if request.param == "sync":
                client = stack.enter_context(lc.Client(addresses))
                return lambda calls=1: [client.search("x").action for _ in range(calls)]
            client = runner.run(create(addresses))
            stack.callback(lambda: runner.run(client.close()))
            return lambda calls=1: [runner.run(client.search("x")).action for _ in range(calls)]

        yield connect


def test_calls_go_round_and_pass_over_a_server_that_is_down(stand, connect):
    first, second = stand(), stand()
    with refusing_address() as down:
        ask = connect([first.address, down, second.address.replace("127.0.0.1", "localhost")])
        eventually(lambda: len(set(ask(2))) == 2)
        assert sorted(ask(10)) == sorted([first.address, second.address] * 5)
        first.server.stop(None).wait()
        assert ask(10) == [second.address] * 10


def test_a_server_that_is_not_serving_gets_no_call(stand, connect):
    warm, cold = stand(), stand()
    cold.health.set("", STATUS.NOT_SERVING)
    ask = connect(f"{cold.address}, {warm.address}")
    assert (ask(10), cold.calls) == ([warm.address] * 10, 0)
    cold.health.set("", STATUS.SERVING)
    eventually(lambda: ask() == [cold.address])


def test_addresses_of_both_families(stand, connect):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    addresses = {stand().address, stand("[::1]").address}
    ask = connect(list(addresses))
    eventually(lambda: set(ask(2)) == addresses)


@pytest.mark.parametrize(
    ("code", "failures", "calls", "error"),
    [
        ("UNAVAILABLE", 2, 3, None),
        ("RESOURCE_EXHAUSTED", 2, 3, None),
        ("CANCELLED", 1, 2, None),
        ("RESOURCE_EXHAUSTED", 9, 5, lc.ResourceExhaustedError),
        ("INVALID_ARGUMENT", 1, 1, lc.InvalidArgumentError),
    ],
)
def test_only_what_may_pass_is_retried(stand, connect, code, failures, calls, error):
    server = stand()
    server.failures += [grpc.StatusCode[code]] * failures
    with pytest.raises(error, match="not now") if error else contextlib.nullcontext():
        connect(server.address)()
    assert server.calls == calls


def test_a_large_request_is_retried_and_so_are_many_that_fail_together(stand):
    server = stand()
    with lc.Client(server.address) as client, ThreadPoolExecutor(100) as pool:
        server.failures += [grpc.StatusCode.UNAVAILABLE]
        assert client.search("x", start="x" * 2**20).action == server.address
        server.failures += [grpc.StatusCode.UNAVAILABLE] * 100
        assert {reply.action for reply in pool.map(client.search, "x" * 100)} == {server.address}


@pytest.mark.parametrize("addresses", ["", [], "127.0.0.1:1,127.0.0.1", "127.0.0.1:1,::1:99999"])
def test_a_bad_list_is_refused(addresses):
    with pytest.raises(lc.InvalidArgumentError, match=r"no server address|is not HOST:PORT"):
        lc.Client(addresses)


@pytest.mark.slow
def test_a_full_server_is_retried_and_an_idle_client_does_not_hold_up_its_end():
    flags = ("--game", "connect_four", "--model", "connect_four=uniform", "--max-queue", 1)
    with ServerProcess(*flags, "--grace-seconds", 3600) as full, lc.Client(full.address) as client:
        with client.analyze("connect_four") as endless:
            next(iter(endless))
            with pytest.raises(lc.ResourceExhaustedError):
                client.search("connect_four")
        assert full.metric("requests_total", method="Search", code="RESOURCE_EXHAUSTED") == 5
        full.process.terminate()  # the client still watches its health
        assert full.process.wait() == 0


@pytest.mark.timeout(30)
@pytest.mark.slow
def test_a_stream_ends_if_its_server_dies_before_the_first_reply(stand):
    with lc.Client(stand().address) as client, pytest.raises(lc.UnavailableError):
        next(client.self_play(pb.SelfPlayRequest()))
    with lc.Client(stand().address) as client, pytest.raises(lc.UnavailableError):
        client.analyze("x").result()


def test_self_play_asks_again_for_the_games_that_are_missing(stand):
    address, request = stand().address, pb.SelfPlayRequest(seeds=[1, 2, 3, 4, 2, 5, 6])

    async def play():
        async with lc.AsyncClient(address) as client:
            return [game async for game in client.self_play(request)]

    with lc.Client(address) as client:
        for games in (client.self_play(request), asyncio.run(play())):
            assert sorted(game.seed for game in games) == sorted(request.seeds)


def test_self_play_refuses_the_games_of_a_server_that_ignores_a_setting(stand):
    address, request = stand().address, pb.SelfPlayRequest(seeds=[1, 2], play={"temperature": 1})
    message = "the server runs an older Leafpool, which does not know temperature: upgrade it"

    async def play():
        async with lc.AsyncClient(address) as client:
            await anext(client.self_play(request))

    with pytest.raises(lc.ServiceError, match=message):
        asyncio.run(play())
    with lc.Client(address) as client, pytest.raises(lc.ServiceError, match=message) as refusal:
        next(client.self_play(request))
    assert refusal.value.code == grpc.StatusCode.UNIMPLEMENTED


def test_closing_a_self_play_stream_cancels_it(server):
    request = pb.SelfPlayRequest(position={"game": "connect_four"}, seeds=range(10**5))
    request.parallel_games = 1

    def cancelled():
        return server.metric("requests_total", method="SelfPlay", code="CANCELLED")

    async def take_one():
        async with lc.AsyncClient(server.address) as client:
            async with contextlib.aclosing(client.self_play(request)) as games:
                assert (await anext(games)).seed == 0
            await asyncio.to_thread(eventually, lambda: cancelled() == before + 2)

    before = cancelled()
    with lc.Client(server.address) as client:
        with contextlib.closing(client.self_play(request)) as games:
            assert next(games).seed == 0
        eventually(lambda: cancelled() == before + 1)
    asyncio.run(take_one())
