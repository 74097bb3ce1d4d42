"""`analyze` of both clients against a server process."""

import asyncio
import threading

import pytest

import leafpool_client as lc
from leafpool_client.v1 import leafpool_pb2 as pb
from support.server import eventually


@pytest.fixture
def client(server):
    with lc.Client(server.address) as client:
        yield client


def test_progress_then_a_stop(client):
    nodes = []
    with client.analyze("shogi", progress_seconds=0.01, lines=2) as analysis:
        for progress in analysis:
            nodes.append(progress.stats.simulations)
            if len(nodes) == 3:
                analysis.stop()
        result = analysis.result()
    assert nodes[0] < nodes[2] <= result.stats.simulations
    assert (result.stop_reason, len(result.analysis.lines)) == (pb.STOP_REASON_STOPPED, 2)
    assert analysis.result() is result


def test_a_search_that_ends_by_itself_leaves_no_thread(client):
    client.inspect("shogi")
    before = threading.active_count()
    for _ in range(5):
        assert client.analyze("shogi", nodes=50).result().stats.simulations == 50
    eventually(lambda: threading.active_count() <= before, timeout=20)


def test_leaving_the_block_cancels_the_search(client, server):
    def cancelled_calls():
        return server.metric("requests_total", method="Analyze", code="CANCELLED")

    before = cancelled_calls()
    with client.analyze("shogi", progress_seconds=0.01) as analysis:
        next(iter(analysis))
    eventually(lambda: cancelled_calls() > before)


def test_a_refused_analysis_raises(client):
    refused = client.analyze("shogi", moves="7g7e")
    for _ in range(2):
        with pytest.raises(lc.InvalidArgumentError, match="7g7e"):
            refused.result()


@pytest.mark.asyncio
async def test_asyncio(server):
    async with lc.AsyncClient(server.address) as client:
        async with client.analyze("shogi", progress_seconds=0.01) as analysis:
            async for progress in analysis:
                assert progress.action in progress.actions
                analysis.stop()
            assert (await analysis.result()).stop_reason == pb.STOP_REASON_STOPPED
        refused = client.analyze("shogi", moves="7g7e")
        for _ in range(2):
            with pytest.raises(lc.InvalidArgumentError, match="7g7e"):
                await refused.result()


@pytest.mark.asyncio
async def test_a_stop_may_cross_the_result(server):
    async with lc.AsyncClient(server.address) as client:
        for delay in range(200):
            analysis = client.analyze("connect_four", simulations=4)
            await asyncio.sleep(delay / 50_000)
            analysis.stop()
            assert (await analysis.result()).action
