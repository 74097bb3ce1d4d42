"""Versions that come and go while a real server answers."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from leafpool_client import Client, position, search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_client.v1.leafpool_pb2_grpc import LeafpoolServiceStub
from support.constant_network import network, publish
from support.server import ServerProcess, eventually


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    publish(folder, "default", "v9", network(9))
    publish(folder, "default", "v10", network(10))
    publish(folder, "default", "v11", b"broken")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    flags = ("--game", "connect_four", "--models", folder, "--poll-seconds", 0.01)
    with ServerProcess(
        *flags, "--device", "cpu", "--device", "cpu", "--search-threads", 2
    ) as process:
        yield process


def versions(server):
    with grpc.insecure_channel(server.address) as channel:
        models = LeafpoolServiceStub(channel).ListModels(pb.ListModelsRequest()).models
    assert [model.name for model in models if model.is_default] == ["default"]
    return {model.name: model.version.split("@")[0] for model in models}


def await_version(server, name, version):
    eventually(lambda: versions(server).get(name) == version)


def test_the_highest_version_that_loads_serves(server, client):
    assert versions(server)["default"] == "v10"
    assert client.search("connect_four").root_v_hat == 10 / 128
    assert "v11.onnx" in server.log


def test_a_half_written_file_leaves_the_old_version_serving(server, folder):
    publish(folder, "growing", "1", network(1))
    await_version(server, "growing", "1")
    failures = server.metric("model_load_failures_total")
    publish(folder, "growing", "2", network(2)[:50])
    eventually(lambda: server.metric("model_load_failures_total") > failures)
    assert versions(server)["growing"] == "1"

    finished = publish(folder, "growing", "2", network(2))
    await_version(server, "growing", "2")
    assert server.metric("model_info", model="growing") == 1
    finished.unlink()
    await_version(server, "growing", "1")


def test_both_devices_work(server, client):
    replies = client.search_batch([search_request("connect_four", seed=1)] * 5)
    assert [reply.visits for reply in replies] == [replies[0].visits] * 5
    assert server.metric("model_devices", model="default") == 2
    assert server.metric("search_threads", model="default") == 4
    keyed = pb.SearchRequest(
        position=position("connect_four"), config={"tree_key": "game", "limits": {"nodes": 50}}
    )
    assert [client.search(keyed).analysis.reused_visits for _ in range(4)] == [0, 50, 100, 150]


def test_50_swaps_under_load_fail_no_request_and_mix_no_versions(server, folder):
    publish(folder, "live", "0", network(0))
    await_version(server, "live", "0")
    done, seen = threading.Event(), set()

    def load(simulations):
        with Client(server.address) as client:
            for moves in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle("1234")):
                reply = client.search(
                    "connect_four", "", moves, model="live", simulations=simulations, max_depth=1
                )
                value = int(reply.model_version.split("@")[0]) / 128
                assert (reply.root_v_hat, set(reply.q_values)) == (value, {-value})
                reply = client.evaluate([position("connect_four")], model="live")
                assert reply.evaluations[0].value == int(reply.model_version.split("@")[0]) / 128
                seen.add(reply.model_version)

    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(load, simulations) for simulations in (7, 32, 300)]
        try:
            for number in range(1, 51):
                publish(folder, "live", number, network(number))
                await_version(server, "live", str(number))
        finally:
            done.set()
        for each in loads:
            each.result()
    assert len(seen) > 10
    eventually(
        lambda: (
            server.metric(
                "reserved_bytes",
            )
            < 4 * 2**20
        )
    )
