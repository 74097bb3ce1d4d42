"""The ways in which a server ends."""

import asyncio
import collections
import contextlib
import gc
import signal

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from leafpool_client import search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_client.v1.leafpool_pb2_grpc import LeafpoolServiceStub
from leafpool_server.errors import StoppedError
from leafpool_server.rpc.gate import Gate
from support.server import eventually

SEARCH = search_request("connect_four")
SERVING, NOT_SERVING = HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING
ENDLESS_GRACE = ("--grace-seconds", 10**4)


def watch(server):
    statuses = (each.status for each in HealthStub(server.channel).Watch(HealthCheckRequest()))
    assert next(statuses) == SERVING
    return statuses


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_a_server_that_is_still_loading(faulty_server, tmp_path, number):
    (tmp_path / "slow_to_load").touch()
    server = faulty_server("--health-port", 0, faults=tmp_path)
    try:
        with grpc.insecure_channel(server.await_log(r"checks on ([\d.:]+)")[1]) as channel:
            assert HealthStub(channel).Check(HealthCheckRequest()).status == NOT_SERVING
        assert server.metric("ready") == 0
        server.process.send_signal(number)
        assert server.process.wait(60) == 0
    finally:
        server.__exit__()


def test_a_drain_refuses_new_work_finishes_the_rest_and_waits_for_no_watcher(faulty_server):
    with faulty_server(*ENDLESS_GRACE) as server:
        statuses = watch(server)
        with server.fault("stuck"):
            accepted = server.stub.Search.future(SEARCH)
            eventually(lambda: server.metric("queue_jobs"))
            server.process.terminate()
            assert list(statuses) == [NOT_SERVING]
            assert server.metric("ready") == 0
            assert server.stub.Search.future(SEARCH).code() == grpc.StatusCode.UNAVAILABLE
        assert sum(accepted.result().visits) == 32
        assert server.process.wait(60) == 0


def test_each_of_500_calls_in_flight_finishes_or_gets_unavailable_and_is_counted(faulty_server):
    """Each caller sends its next call at once, and neither watches health nor retries."""
    request, codes = search_request("connect_four", simulations=2), collections.Counter()

    async def keep_calling(stub):
        while not codes["UNAVAILABLE"]:
            call = stub.Search(request)
            code = (await call.code()).name
            if code == "UNAVAILABLE" and await call.details() != "the server is stopping":
                return  # This call was sent after the port had closed.
            codes[code] += 1
            if codes.total() == 1000:
                server.process.terminate()

    async def crowd():
        async with grpc.aio.insecure_channel(server.address) as channel:
            await asyncio.gather(*(keep_calling(LeafpoolServiceStub(channel)) for _ in range(500)))

    with faulty_server(*ENDLESS_GRACE) as server:
        # A long game keeps the server, and so its metrics, until it is cancelled.
        games = pb.SelfPlayRequest(position=SEARCH.position, seeds=[0], play={"opening_plies": 0})
        games.config.gumbel.simulations, games.config.gumbel.leaf_batch = 200_000, 1
        lasting = server.stub.SelfPlay(games)
        gc.disable()  # A collection in a test worker can stall the callers for a second.
        try:
            asyncio.run(crowd())
        finally:
            gc.enable()
        assert set(codes) == {"OK", "UNAVAILABLE"}
        counted = {code: server.metric("requests_total", code=code) for code in codes}
        assert counted == codes
        lasting.cancel()
        assert server.process.wait(60) == 0


@pytest.mark.asyncio
async def test_calls_that_trickle_in_do_not_keep_the_port_open():
    async def trickle():
        while True:
            with contextlib.suppress(StoppedError):
                gate.admit()
            await asyncio.sleep(0.005)

    gate = Gate()
    caller = asyncio.create_task(trickle())
    async with asyncio.timeout(60), gate.closing(max_seconds=3600):
        assert gate.is_holding
    assert gate.draining.is_set()
    caller.cancel()


@pytest.mark.slow
def test_a_long_search_answers_before_the_grace_period_ends(faulty_server):
    with faulty_server("--grace-seconds", 4) as server:
        call = server.stub.Search.future(search_request("connect_four", seconds=1000, prove=False))
        eventually(lambda: server.metric("leaves_total") > 1)
        server.process.terminate()
        assert call.result().stop_reason == pb.STOP_REASON_STOPPED
        assert server.process.wait(60) == 0


@pytest.mark.slow
def test_a_model_that_hangs_cannot_keep_the_server_from_ending(faulty_server):
    with faulty_server("--grace-seconds", 0.1) as server, server.fault("stuck"):
        call = server.stub.Search.future(SEARCH)
        eventually(lambda: server.metric("steps_total"))
        server.process.terminate()
        assert call.code() == grpc.StatusCode.UNAVAILABLE
        assert server.process.wait(60) == 1
        assert [each["code"] for each in server.records if "code" in each] == ["UNAVAILABLE"]


def test_when_an_engine_dies_its_requests_fail_and_the_server_ends(faulty_server):
    with faulty_server(*ENDLESS_GRACE) as server, server.fault("kills_the_engine"):
        statuses = watch(server)
        with server.fault("stuck"):
            waiting = [server.stub.Search.future(SEARCH) for _ in range(3)]
            eventually(lambda: server.metric("queue_jobs") == 3)
        assert {call.details() for call in waiting} == {"the engine has failed"}
        assert list(statuses) == [NOT_SERVING]
        assert server.process.wait(60) == 1
        assert server.records[-1]["level"] == "critical"
