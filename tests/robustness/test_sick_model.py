"""A server whose model hangs or is broken leaves the pool. A bad input harms only its own call."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from leafpool_client import Client, search_request
from leafpool_client.tensors import tensor_request
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import load_game
from support.server import eventually

Code = grpc.StatusCode
SEARCH = search_request("connect_four", seed=1)
POISON = 13.0  # as in faulty_server.py


def tensors(*first_values):
    (plane,) = load_game("connect_four").layout.tensors
    rows = np.zeros((len(first_values), *plane.shape), np.float32)
    rows.reshape(len(rows), -1)[:, 0] = first_values
    return tensor_request("connect_four", [rows], "")


@pytest.mark.parametrize(
    ("fault", "cause"), [("stuck", "has not finished a batch"), ("broken", "fails on every input")]
)
def test_a_sick_server_fails_its_waiters_and_exits_and_its_client_sees_no_error(
    faulty_server, server, fault, cause
):
    with (
        faulty_server("--batch-seconds", 2, "--grace-seconds", 10**4) as sick,
        Client([sick.address, server.address]) as client,
        ThreadPoolExecutor(8) as pool,
    ):
        eventually(lambda: client.search(SEARCH) and sick.metric("requests_total"))
        statuses = HealthStub(sick.channel).Watch(HealthCheckRequest())
        assert next(statuses).status == HealthCheckResponse.SERVING
        with sick.fault(fault):
            waiters = [
                sick.stub.Search.future(SEARCH),
                sick.stub.SearchBatch.future(pb.SearchBatchRequest(requests=[SEARCH] * 2)),
                sick.stub.Evaluate.future(pb.EvaluateRequest(positions=[SEARCH.position])),
                sick.stub.SelfPlay(pb.SelfPlayRequest(position=SEARCH.position, seeds=[1])),
                sick.stub.Analyze(iter([pb.AnalyzeRequest(start={"search": SEARCH})])),
            ]
            replies = pool.map(client.search, itertools.repeat(SEARCH, 40))
            assert {sum(reply.visits) for reply in replies} == {32}
            assert {call.code() for call in waiters} == {Code.UNAVAILABLE}
            assert cause in waiters[0].details()
            assert [each.status for each in statuses] == [HealthCheckResponse.NOT_SERVING]
            assert sick.process.wait(60) == 1
        assert any(cause in each["message"] for each in sick.records if each["level"] == "critical")


def test_an_input_that_the_model_fails_on_fails_alone(faulty):
    errors = faulty.metric("model_errors_total")
    with faulty.fault("stuck"):  # The last calls then share a batch.
        requests = [tensors(0), tensors(1), tensors(2, 3), tensors(4, POISON), tensors(5)]
        calls = []
        for request in requests:
            calls.append(faulty.stub.Evaluate.future(request))
            eventually(lambda: faulty.metric("queue_jobs") == len(calls))
    assert [call.code() for call in calls] == [Code.OK] * 3 + [Code.INTERNAL, Code.OK]
    alone = faulty.stub.Evaluate.future(tensors(POISON))
    assert (alone.code(), "IndexError" in alone.details()) == (Code.INTERNAL, True)
    assert (faulty.metric("model_errors_total"), faulty.metric("ready")) == (errors + 2, 1)


def test_a_batch_that_is_too_large_for_the_device_is_run_in_parts(faulty):
    expected, errors = faulty.stub.Search(SEARCH), faulty.metric("model_errors_total")
    with faulty.fault("short_of_memory"):
        assert faulty.stub.Search(SEARCH).policy == expected.policy
    assert faulty.metric("model_errors_total") > errors
