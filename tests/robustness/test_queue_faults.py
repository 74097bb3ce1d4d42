"""Deadlines, cancellation, overload and a failing model, through a real server."""

import asyncio
import signal
import time

import grpc
import pytest

from leafpool_client import MAX_MESSAGE_BYTES, position, search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_client.v1.leafpool_pb2_grpc import LeafpoolServiceStub
from robustness.traffic import channel_to
from support.server import eventually

Code = grpc.StatusCode
SEARCH = search_request("connect_four")


@pytest.fixture(autouse=True)
def ends_idle(faulty):
    yield
    for gauge in ("open_requests", "queue_jobs", "reserved_bytes"):
        eventually(lambda gauge=gauge: faulty.metric(gauge) == 0)


def queued(server, *requests):
    """Calls that the server has accepted, while its model is stuck."""
    before = server.metric("queue_jobs")
    calls = [server.stub.Search.future(request) for request in requests]
    eventually(lambda: server.metric("queue_jobs") == before + len(calls))
    return calls


@pytest.mark.parametrize("priority", ["interactive", "background"])
def test_a_deadline_frees_a_queued_request_while_a_batch_runs(faulty, priority):
    with faulty.fault("stuck"):
        (running,) = queued(faulty, SEARCH)
        admitted = faulty.metric("queue_wait_seconds_count")
        while faulty.metric("queue_wait_seconds_count") == admitted:  # it may expire on its way
            late = search_request("connect_four", priority=priority)
            assert faulty.stub.Search.future(late, timeout=0.2).code() == Code.DEADLINE_EXCEEDED
        eventually(lambda: faulty.metric("queue_jobs") == faulty.metric("open_requests") == 1)
        assert not running.done()
    assert sum(running.result().visits) == 32


@pytest.mark.slow
def test_after_many_timeouts_the_queue_has_exactly_its_room(faulty):
    for number in range(300):  # from before a search starts until after it ends
        code = faulty.stub.Search.future(SEARCH, timeout=number % 100 * 1e-4).code()
        assert code in (Code.OK, Code.DEADLINE_EXCEEDED, Code.CANCELLED, Code.RESOURCE_EXHAUSTED)
    eventually(lambda: faulty.metric("open_requests") == faulty.metric("reserved_bytes") == 0)
    with faulty.fault("stuck"):
        accepted = queued(faulty, *[SEARCH] * 8)
        refused = faulty.stub.Search.future(SEARCH)
        assert refused.code() == Code.RESOURCE_EXHAUSTED
        assert refused.details() == "the queue of 8 jobs is full"
    assert [call.code() for call in accepted] == [Code.OK] * 8
    assert faulty.stub.Search(SEARCH).action


def test_cancellation_racing_completion_harms_no_other_search(faulty):
    request = search_request("connect_four", seed=1, gumbel_scale=1)
    alone = faulty.stub.Search(request)
    for number in range(100):
        doomed, survivor = (faulty.stub.Search.future(request) for _ in range(2))
        time.sleep(number * 5e-5)
        doomed.cancel()
        assert survivor.result().policy == alone.policy


def test_cancelled_streams_end_on_the_server(faulty):
    before = faulty.metric("requests_total", code="CANCELLED")
    start = pb.AnalyzeRequest(start={"search": SEARCH, "progress_seconds": 0.01})
    start.start.search.config.prove = False
    games = pb.SelfPlayRequest(position=SEARCH.position, seeds=range(10**4), parallel_games=1)
    games.max_moves = 1
    for _ in range(10):
        for call in (faulty.stub.Analyze(iter([start])), faulty.stub.SelfPlay(games)):
            next(call)
            call.cancel()
    eventually(lambda: faulty.metric("requests_total", code="CANCELLED") >= before + 20)


def test_a_stream_cancelled_while_the_server_writes_is_no_internal_error(server):
    games = pb.SelfPlayRequest(position=SEARCH.position, seeds=range(1000), parallel_games=64)
    games.max_moves, games.config.gumbel.simulations = 1, 0
    before = server.metric("requests_total", code="INTERNAL")
    with grpc.insecure_channel(server.address) as channel:
        for _ in range(100):
            next(call := LeafpoolServiceStub(channel).SelfPlay(games))
            call.cancel()
    eventually(lambda: server.metric("open_requests", method="SelfPlay") == 0)
    assert server.metric("requests_total", code="INTERNAL") == before


@pytest.mark.parametrize("simulations", [0, 1, 2])
def test_the_smallest_searches(faulty, simulations):
    reason = {"stop_reason": "budget_spent" if simulations else "policy_only"}
    before = faulty.metric("searches_total", **reason)
    reply = faulty.stub.Search(search_request("connect_four", simulations=simulations))
    assert (sum(reply.visits), reply.pv[0]) == (simulations, reply.action)
    assert sum(reply.policy) == pytest.approx(1)
    assert faulty.metric("searches_total", **reason) == before + 1


def test_a_burst_of_calls_waits_for_a_busy_event_loop(faulty):
    request = pb.InspectRequest(position=position("connect_four"))

    async def burst():
        async with channel_to(faulty) as channel:
            stub = LeafpoolServiceStub(channel)
            await stub.Inspect(request)
            faulty.process.send_signal(signal.SIGSTOP)
            try:
                calls = [stub.Inspect(request) for _ in range(2500)]
                await asyncio.sleep(0.5)
            finally:
                faulty.process.send_signal(signal.SIGCONT)
            return {await call.code() for call in calls}

    assert asyncio.run(burst()) == {Code.OK}


def test_a_message_over_the_limit_is_refused(faulty):
    with grpc.insecure_channel(faulty.address) as unlimited:
        request = search_request("connect_four", "x" * MAX_MESSAGE_BYTES)
        call = LeafpoolServiceStub(unlimited).Search.future(request)
        assert (call.code(), "larger than max" in call.details()) == (Code.RESOURCE_EXHAUSTED, True)
