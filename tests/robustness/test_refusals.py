"""What a server refuses costs it little, and a peer without the token can hold little."""

import os
import socket

import grpc
import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from hypothesis import given
from hypothesis import strategies as st

import leafpool_client as lc
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import InvalidInputError
from leafpool_server.rpc import sizes
from support.server import UNIFORM, ServerProcess, eventually

Code = grpc.StatusCode
MEGABYTE = 2**20
TOKEN = "secret"
MAX_CONNECTIONS = 16
MOST_MOVES = "R8/2K1S1SSk/4B4/9/9/9/9/9/1L1L1L3 b RBGSNLP3g3n17p 1"


@pytest.fixture(scope="module")
def guarded():
    flags = (*UNIFORM, "--max-connections", MAX_CONNECTIONS)
    with ServerProcess(*flags, env=os.environ | {"LEAFPOOL_TOKEN": TOKEN}) as server:
        yield server


@pytest.fixture
def channel(guarded):
    with grpc.insecure_channel(guarded.address, lc.CHANNEL_OPTIONS) as channel:
        yield channel


def peak_growth(server, calls):
    """Return the megabytes by which the server grows at most until all `calls` have ended."""
    process = psutil.Process(server.process.pid)
    sizes = [process.memory_info().rss]
    started = calls()
    while not all(call.done() for call in started):
        sizes.append(process.memory_info().rss)
    return (max(sizes) - sizes[0]) / MEGABYTE, started


def nested(tag, content):
    """Return a field with a one-byte tag, by way of a message that has the same shape."""
    return bytes([tag]) + pb.Tensor(data=content).SerializeToString()[1:]


def test_health_knows_its_names(channel):
    health = HealthStub(channel)
    for name in ("", "leafpool.v1.LeafpoolService"):
        assert health.Check(HealthCheckRequest(service=name)).status == HealthCheckResponse.SERVING
    assert health.Check.future(HealthCheckRequest(service="other")).code() == Code.NOT_FOUND
    watch = health.Watch(HealthCheckRequest(service="other"))
    assert next(watch).status == HealthCheckResponse.SERVICE_UNKNOWN
    watch.cancel()


def test_health_watches_with_huge_names_hold_little(guarded, channel):
    data = HealthCheckRequest(service="x" * 30 * MEGABYTE).SerializeToString()
    watch = channel.unary_stream("/grpc.health.v1.Health/Watch")
    growth, calls = peak_growth(guarded, lambda: [watch(data, timeout=3) for _ in range(16)])
    assert growth < 250
    assert Code.INVALID_ARGUMENT in {call.code() for call in calls}


def test_health_calls_are_bounded_and_a_client_past_the_bound_is_still_served(guarded, channel):
    health = HealthStub(channel)

    def fill():
        watches.append(call := health.Watch(HealthCheckRequest()))
        try:
            next(call)
        except grpc.RpcError:
            return True

    watches = []
    while not fill():
        assert len(watches) <= 2 * MAX_CONNECTIONS
    assert health.Check.future(HealthCheckRequest()).code() == Code.RESOURCE_EXHAUSTED
    with lc.Client(guarded.address, lc.Credentials(token=TOKEN)) as client:
        assert client.search("connect_four").action
    for call in watches:
        call.cancel()
    eventually(lambda: health.Check.future(HealthCheckRequest()).code() == Code.OK)


def test_connections_past_the_bound_are_closed(guarded):
    host, port = guarded.address.split(":")
    sockets = [socket.create_connection((host, port), 30) for _ in range(MAX_CONNECTIONS + 4)]
    greeted = sum(bool(each.recv(1)) for each in sockets)  # A server sends its settings at once.
    for each in sockets:
        each.close()
    assert 0 < greeted <= MAX_CONNECTIONS
    with lc.Client(guarded.address, lc.Credentials(token=TOKEN)) as client:
        client.wait_until_ready()


@pytest.mark.parametrize(
    ("method", "tags", "entry", "field"),
    [
        ("SearchBatch", [], b"\x0a\x00", "requests"),
        ("SearchBatch", [0x0A, 0x0A], b"\x1a\x00", "requests[0].position.moves"),
        ("Search", [0x0A], b"\x1a\x00", "position.moves"),
        ("Search", [], b"\x0a\x02\x1a\x00", "position"),
        ("Analyze", [0x0A, 0x0A, 0x0A], b"\x1a\x00", "start.search.position.moves"),
        ("Evaluate", [], b"\x0a\x00", "positions"),
        ("Evaluate", [], b"\x1a\x00", "tensors"),
        ("Evaluate", [0x0A, 0x1A], b"\x01", "tensors.shape"),
        ("SelfPlay", [0x22], b"\x01", "seeds"),
    ],
)
def test_millions_of_entries_are_refused_unparsed(guarded, channel, method, tags, entry, field):
    data = entry * (30 * MEGABYTE // len(entry))
    for tag in tags:
        data = nested(tag, data)
    send = channel.unary_stream(f"/leafpool.v1.LeafpoolService/{method}")
    token = [("authorization", f"Bearer {TOKEN}")]
    growth, (call,) = peak_growth(guarded, lambda: [send(data, metadata=token)])
    assert (call.code(), call.details().partition(":")[0]) == (Code.INVALID_ARGUMENT, field)
    assert growth < 150


@given(st.lists(st.lists(st.text(max_size=200), max_size=5), max_size=4), st.integers(0, 2**64 - 1))
def test_entries_are_counted_as_protobuf_counts_them(games, seed):
    batch = pb.SearchBatchRequest(
        requests=[lc.search_request("x", "", moves, seed=seed, seconds=1.5) for moves in games]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizes, "MIN_COUNTED_BYTES", 0)
        patch.setitem(sizes.MAX_ENTRIES, "moves", 3)
        try:
            sizes.require_entry_counts(memoryview(batch.SerializeToString()), batch.DESCRIPTOR)
            is_refused = False
        except InvalidInputError:
            is_refused = True
    assert is_refused == any(len(moves) > 3 for moves in games)


def test_a_reply_that_could_not_be_sent_is_refused_before_the_work(guarded):
    def counts():
        refused = guarded.metric("requests_total", method="Evaluate", code="INVALID_ARGUMENT")
        return refused, guarded.metric("leaves_total", game="shogi")

    with lc.Client(guarded.address, lc.Credentials(token=TOKEN)) as client:
        refused, leaves = counts()
        with pytest.raises(lc.InvalidArgumentError, match="the reply would be over the limit"):
            client.evaluate([lc.position("shogi", MOST_MOVES)] * 16384)
        assert counts() == (refused + 1, leaves)
        assert len(client.evaluate([lc.position("shogi")] * 16384).evaluations) == 16384
