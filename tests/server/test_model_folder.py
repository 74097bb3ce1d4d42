"""Versions that come and go while a real server answers."""

import contextlib
import itertools
import math
import os
import re
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from leafpool_client import (
    Client,
    NotFoundError,
    ResourceExhaustedError,
    UnavailableError,
    position,
    search_request,
)
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import load_game
from leafpool_server.catalog import stillness
from leafpool_server.catalog.folder import examine
from leafpool_server.catalog.watcher import Watcher
from leafpool_server.models.checkpoint import save_checkpoint
from leafpool_server.models.loading import file_version, read_network
from leafpool_server.models.trainable import seeded
from leafpool_server.training.networks import save_network
from support import constant_network
from support.constant_network import network, publish
from support.outside_weights import write_with_weights
from support.server import UNIFORM, ServerProcess, eventually

HINDERED = (sys.executable, "-P", Path(constant_network.__file__).with_name("hindered_server.py"))
SWAPS = 50


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    publish(folder, "default", "v9", network(9))
    publish(folder, "default", "v10", network(10))
    broken = publish(folder, "default", "v11", b"broken")
    for loop in (broken.with_stem("v12"), folder / "connect_four/loop", folder / "loop"):
        loop.symlink_to(loop.name)
    broken.with_stem("v13").symlink_to("nowhere")
    broken.with_stem("v14").mkdir()
    for number in range(SWAPS + 1):
        publish(folder, "live", number, network(number))
    publish(folder, "growing", "1", network(1))
    for number in range(61, 66):
        publish(folder, "history", number, network(number))
    (folder / "leduc_poker/default").mkdir(parents=True)
    (folder / "leduc_poker/default/1.safetensors").write_bytes(b"broken")
    (folder / "leduc_poker/other").mkdir()
    save_checkpoint(seeded(load_game("leduc_poker")), folder / "leduc_poker/other/1.safetensors")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    flags = ("--game", "connect_four", "--game", "leduc_poker", "--search-threads", 2)
    flags += ("--models", folder, "--poll-seconds", 0.01, "--device", "cpu", "--device", "cpu")
    flags += ("--max-versions", 2)
    with ServerProcess(*flags, command=(*HINDERED, "serve")) as process:
        process.log_at_start = process.log
        yield process


def serving(client, name, game="connect_four"):
    versions = (m.version for m in client.list_models() if (m.game, m.name) == (game, name))
    return next(versions, None)


def await_file(client, path):
    name, game = path.parent.name, path.parent.parent.name
    wanted = file_version(path)
    eventually(lambda: serving(client, name, game) == wanted)


def loads(server, name):
    """Return the versions that have served under a name, in order."""
    return re.findall(rf"model {name}: (\w+@\w+)", server.log)


def test_the_highest_version_that_loads_serves_from_the_start(server, client):
    assert re.findall(r"model default: (\w+)@", server.log_at_start) == ["v10"]
    assert client.search("connect_four").root_v_hat == 10 / 128
    for entry in ("v11.onnx", "v12.onnx", "v13.onnx", "v14.onnx", "connect_four/loop"):
        assert entry in server.log_at_start


def test_a_broken_default_is_not_replaced_and_keeps_counting(server, client, folder):
    with pytest.raises(UnavailableError, match="no file of the default model"):
        client.search("leduc_poker", moves="Jh Qh")
    with pytest.raises(UnavailableError, match="no file of the default model"):
        client.search_batch([search_request("leduc_poker", moves="Jh Qh")])
    listed = [(m.name, m.is_default) for m in client.list_models() if m.game == "leduc_poker"]
    assert listed == [("other", False)]
    eventually(lambda: server.metric("model_load_failures_total", game="leduc_poker") > 1)

    path = folder / "leduc_poker/default/1.safetensors"
    save_checkpoint(seeded(load_game("leduc_poker")), path)
    await_file(client, path)


def test_a_half_written_file_leaves_the_old_version_serving(server, client, folder):
    first = folder / "connect_four/growing/1.onnx"
    publish(folder, "growing", "2", network(2)[:50])
    server.await_log("growing/2.onnx: not a whole ONNX file")
    assert serving(client, "growing") == file_version(first)

    await_file(client, finished := publish(folder, "growing", "2", network(2)))
    assert server.metric("model_info", model="growing") == 1
    finished.unlink()
    await_file(client, first)


@pytest.mark.slow
def test_a_file_is_not_served_while_a_copy_that_keeps_its_size_and_time_goes_on(
    server, client, folder
):
    path, weights = write_with_weights(folder / "connect_four/copied/1.onnx", 0, "weights")
    deadline = time.monotonic() + 1.25 * stillness.STILL_SECONDS
    while time.monotonic() < deadline:
        with weights.open("r+b") as file:
            file.write(bytes(4))
        os.utime(weights, (1, 1))
        time.sleep(0.02)
    write_with_weights(path, 1, "weights")
    os.utime(weights, (1, 1))
    eventually(lambda: loads(server, "copied"))
    assert loads(server, "copied") == [file_version(path)]


@pytest.mark.slow
def test_weights_that_change_during_or_after_the_load_are_noticed(server, client, folder):
    path = folder / "connect_four/changing/1.onnx"
    path.parent.mkdir()
    path.with_suffix(".hold").touch()
    _, weights = write_with_weights(path, 1, "any name")
    eventually(path.with_suffix(".held").exists)
    versions = []
    for number in (2, 3):
        weights.write_bytes(np.float32(number / 128).tobytes())
        path.with_suffix(".hold").unlink(missing_ok=True)
        await_file(client, path)
        versions.append(file_version(path))
        assert client.search("connect_four", model="changing").root_v_hat == number / 128
    assert loads(server, "changing") == versions


@pytest.mark.slow
def test_going_back_to_a_version_with_outside_weights_serves_no_lower_one(server, client, folder):
    publish(folder, "undone", "1", network(1))
    middle, _ = write_with_weights(folder / "connect_four/undone/2.onnx", 2, "2.onnx.data")
    await_file(client, last := publish(folder, "undone", "3", network(3)))
    logged = len(server.log)
    last.unlink()
    await_file(client, middle)
    assert "model undone: 1@" not in server.log[logged:]


@pytest.mark.slow
def test_a_passing_failure_is_retried(server, client, folder):
    (marker := folder / "connect_four/retried/1.device_full").parent.mkdir()
    marker.touch()
    path = publish(folder, "retried", "1", network(1))
    server.await_log("retried does not load, and is tried again in 2 s.*the device is full")
    marker.unlink()
    await_file(client, path)


def test_only_a_file_that_has_long_been_still_is_trusted_at_the_start(tmp_path, monkeypatch):
    path = publish(tmp_path, "default", "1", network(1))
    os.utime(path, (1, 1))  # as `cp -p` leaves it
    assert not stillness.Stillness().observe(examine(path), at_start=True)
    later = time.time() + stillness.LONG_STILL_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    assert stillness.Stillness().observe(examine(path), at_start=True)
    assert not stillness.Stillness().observe(examine(path), at_start=False)


@pytest.mark.asyncio
@pytest.mark.parametrize("suffix", [".safetensors", ".pt2"])
async def test_a_file_with_checksums_is_tried_at_once_and_serves_only_when_whole(
    tmp_path, monkeypatch, suffix
):
    monkeypatch.setattr(stillness, "STILL_SECONDS", math.inf)
    game, served, failures, tries = load_game("leduc_poker"), [], [], []
    (path := tmp_path / f"leduc_poker/default/1{suffix}").parent.mkdir(parents=True)
    module = seeded(game)
    save_network(module if suffix == ".safetensors" else torch.nn.Sequential(module), game, path)
    whole = path.read_bytes()
    weights = max(module.parameters(), key=torch.numel).detach().numpy().tobytes()
    path.write_bytes(whole.replace(weights, bytes(len(weights))))

    async def load(file):
        tries.append(file)
        try:
            return [read_network(Path(file), game)]
        finally:
            if len(tries) == 1:
                path.write_bytes(whole)

    watcher = Watcher(tmp_path, game.name, None, load, lambda *a: served.append(a), failures.append)
    await watcher.start()
    assert (len(tries), len(served), failures) == (2, 1, [])


@pytest.mark.oracle
def test_a_game_that_is_loaded_on_demand_gets_its_files(tmp_path):
    pytest.importorskip("pyspiel")
    name = "openspiel:tic_tac_toe"
    game, versions = load_game(name), tmp_path / name / "default"
    versions.mkdir(parents=True)
    flags = (*UNIFORM, "--models", tmp_path, "--poll-seconds", 0.01, "--max-openspiel-games", 1)
    with ServerProcess(*flags) as server, Client(server.address) as client:
        save_checkpoint(seeded(game, 1), path := versions / "1.safetensors")
        assert client.search(name).model_version == file_version(path)
        save_checkpoint(seeded(game, 2), path := versions / "2.safetensors")
        await_file(client, path)

        first = file_version(path.with_stem("1"))
        assert client.search(name, model=first).model_version == first

        assert client.search("openspiel:nim").model_version == "uniform"  # It takes the one place.
        assert client.search("openspiel:nim", model="uniform").model_version == "uniform"
        assert not re.search("model_info.*openspiel", server.metrics_text())
        shutil.copytree(versions, tmp_path / "openspiel%3Atic_tac_toe/other")
        assert client.search(name, model="other").model_version == file_version(path)
        assert client.search(name).model_version == file_version(path)
        assert client.search(name, model=first).model_version == first


def history(folder, number):
    return file_version(folder / f"connect_four/history/{number}.onnx")


def test_every_kind_of_request_can_name_an_earlier_version(server, client, folder):
    version, start = history(folder, 61), position("connect_four")
    replies = [
        client.search("connect_four", model=version),
        client.search_batch([search_request("connect_four", model=m) for m in ("", version)])[1],
        client.analyze("connect_four", model=version, nodes=8).result(),
    ]
    assert {(r.model_version, r.root_v_hat) for r in replies} == {(version, 61 / 128)}
    reply = client.evaluate([start], model=version)
    assert (reply.model_version, reply.evaluations[0].value) == (version, 61 / 128)
    assert version not in [each.version for each in client.list_models()]
    assert version not in server.metrics_text()
    assert server.metric("searches_total", model="by_version") >= 3


def test_self_play_keeps_its_version_while_the_name_moves_on(client, folder):
    publish(folder, "moving", "2", network(2))
    await_file(client, first := publish(folder, "moving", "3", network(3)))
    version = client.search("connect_four", model="moving").model_version
    request = pb.SelfPlayRequest(
        position=position("connect_four"), model=version, seeds=range(10**5), parallel_games=1
    )
    request.config.gumbel.simulations = 2
    with contextlib.closing(client.self_play(request)) as games:
        next(games)
        first.unlink()
        await_file(client, first.with_stem("2"))
        played = itertools.islice(games, 20)
        assert {d.search.model_version for game in played for d in game.decisions} == {version}


def test_idle_versions_give_way_and_those_in_use_do_not(server, client, folder):
    versions = [history(folder, number) for number in (62, 63, 64)]
    requests = [search_request("connect_four", model=version) for version in versions]
    *answered, refused = client.search_batch(requests)
    assert [reply.model_version for reply in answered] == versions[:2]
    assert isinstance(refused, ResourceExhaustedError)
    with pytest.raises(NotFoundError):
        client.search("connect_four", model="62@00000000")  # This must displace none.
    for number in (1, 0, 2, 0, 1):
        assert client.search(requests[number]).root_v_hat == (62 + number) / 128
    assert re.findall(r"by version: (6[2-4])@", server.log) == ["62", "63", "64", "63"]


def test_a_version_that_cannot_be_had_is_not_found(client, folder):
    outside = folder / "outside.onnx"
    outside.write_bytes(network(1))
    (damaged := folder / "connect_four/history/1.safetensors").write_bytes(b"damaged")
    for model, cause in {
        "61@00000000": "its file has other contents now",
        "60@00000000": "it is not in the model folder",
        "v12@00000000": "no version",
        f"../../{file_version(outside)}": "it is not in the model folder",
        file_version(damaged): "does not load",
        "61": "no model '61'",
    }.items():
        with pytest.raises(NotFoundError, match=cause):
            client.search("connect_four", model=model)
    with pytest.raises(NotFoundError, match="not in the model folder"):
        client.search("leduc_poker", moves="Jh Qh", model=history(folder, 61))


def test_other_requests_are_answered_while_a_version_loads(client, folder):
    path = publish(folder, "history", "59", network(59))
    path.with_suffix(".hold").touch()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.search, "connect_four", model=file_version(path))
        try:
            eventually(path.with_suffix(".held").exists)
            assert client.search("connect_four", timeout=60).root_v_hat == 10 / 128
            assert not waiting.done()
        finally:
            path.with_suffix(".hold").unlink()
        assert waiting.result().root_v_hat == 59 / 128


def test_both_devices_work(server, client):
    replies = client.search_batch([search_request("connect_four", seed=1)] * 5)
    assert [reply.visits for reply in replies] == [replies[0].visits] * 5
    assert server.metric("model_devices", game="connect_four", model="default") == 2
    assert server.metric("search_threads", game="connect_four", model="default") == 4
    keyed = pb.SearchRequest(
        position=position("connect_four"), config={"tree_key": "game", "limits": {"nodes": 50}}
    )
    assert [client.search(keyed).analysis.reused_visits for _ in range(4)] == [0, 50, 100, 150]


@pytest.mark.slow
def test_50_swaps_under_load_fail_no_request_and_mix_no_versions(server, client, folder):
    """They go back through files that are still already, since each new one would have to wait."""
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
        callers = [pool.submit(load, simulations) for simulations in (7, 32, 300)]
        try:
            for number in range(SWAPS, 0, -1):
                (path := folder / f"connect_four/live/{number}.onnx").unlink()
                await_file(client, path.with_stem(str(number - 1)))
        finally:
            done.set()
        for each in callers:
            each.result()
    assert len(seen) > 10
    eventually(lambda: server.metric("reserved_bytes") < 4 * 2**20)
