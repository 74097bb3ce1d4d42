"""Whatever a client sends, it gets a sound reply or a clear refusal.

`make fuzz` runs many more cases, with bounds checks. A failure names its case's number.
"""

import collections
import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from leafpool_client import CHANNEL_OPTIONS
from leafpool_client.v1 import leafpool_pb2 as pb
from robustness.malformed import MAKERS, cabt_case, case, open_spiel_case
from support.examples import finding_plug_ins
from support.server import UNIFORM, ServerProcess, eventually

CASES = int(os.environ.get("LEAFPOOL_TEST_CASES", "3000"))
DEADLINE_SECONDS = 1  # some cases are sound, and ask for a search of hours
REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"}
NAMES = {code.value[0]: code.name for code in grpc.StatusCode}


@pytest.fixture(scope="module")
def server():
    flags = (*UNIFORM, "--game", "support.cabt_stand_in:StandIn")
    with ServerProcess(*flags, env=finding_plug_ins()) as process:
        yield process


def check_search(reply):
    assert reply.action in reply.actions
    assert len(set(reply.actions)) == len(reply.visits) == len(reply.policy)
    assert min(reply.policy) >= 0
    assert sum(reply.policy) == pytest.approx(1, abs=1e-3)
    assert (np.abs([reply.root_value, *reply.q_values, *reply.priors]) <= 1 + 1e-6).all()


def check_reply(method, data):
    reply = getattr(pb, f"{method}Response").FromString(data)
    if method == "Search":
        check_search(reply)
    elif method == "Analyze":
        check_search(getattr(reply, reply.WhichOneof("update")))
    elif method == "SelfPlay":
        for decision in reply.decisions:
            check_search(decision.search)
    elif method == "SearchBatch":
        for result in reply.results:
            if result.HasField("error"):
                assert NAMES[result.error.code] in REFUSALS, result.error.message
            else:
                check_search(result.response)


def outcome(channel, number, make_case=case):
    method, request = make_case(number)
    # On the wire a call of any kind is a pair of streams.
    call = channel.stream_stream(f"/leafpool.v1.LeafpoolService/{method}")
    stop = [pb.AnalyzeRequest(stop={}).SerializeToString()] if method == "Analyze" else []
    try:
        for reply in call(iter([request, *stop]), timeout=DEADLINE_SECONDS):
            check_reply(method, reply)
    except grpc.RpcError as error:
        code = error.code().name
        if code in {*REFUSALS, "DEADLINE_EXCEEDED"} and error.details():
            return method, code
        return method, f"FAULT in case {number}: {code} {error.details()[:200]}"
    except AssertionError as error:
        return method, f"FAULT in case {number}: {error}"
    return method, "OK"


@pytest.mark.timeout(300 + CASES // 20)
@pytest.mark.slow
def test_no_request_crashes_the_server_or_gets_an_unclear_answer(server):
    with (
        grpc.insecure_channel(server.address, CHANNEL_OPTIONS) as channel,
        ThreadPoolExecutor(4) as pool,
    ):
        seen = collections.Counter(pool.map(lambda n: outcome(channel, n), range(CASES)))
    print(
        *(f"{count:7} {method} {code}" for (method, code), count in sorted(seen.items())), sep="\n"
    )
    assert "Traceback" not in (log := server.log), log[log.index("Traceback") :][:3000]
    assert [each for each in seen if each[1].startswith("FAULT")][:10] == []
    for method in MAKERS:
        assert min(seen[method, "OK"], seen[method, "INVALID_ARGUMENT"]) > 0
    eventually(lambda: server.metric("queue_jobs") == server.metric("open_requests") == 0)


@pytest.mark.timeout(300 + CASES // 20)
@pytest.mark.parametrize(
    "make_case", [cabt_case, pytest.param(open_spiel_case, marks=pytest.mark.oracle)]
)
@pytest.mark.slow
def test_nor_does_a_position_of_a_game_in_a_worker(server, make_case):
    if make_case is open_spiel_case:
        pytest.importorskip("pyspiel")
    with grpc.insecure_channel(server.address) as channel:
        seen = {outcome(channel, number, make_case)[1] for number in range(CASES // 10)}
    assert {"OK", "INVALID_ARGUMENT"} <= seen <= {"OK", "DEADLINE_EXCEEDED", *REFUSALS}
