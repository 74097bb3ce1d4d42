"""The choice of device and runtime, and what is kept on disk."""

import os
import shutil
import subprocess
import sys
import time

import pytest
import torch

from leafpool_search import load_game, uniform
from leafpool_server.models import ModelError, devices, disk_cache, trainable
from leafpool_server.models.checkpoint import save_checkpoint
from leafpool_server.models.runtimes import Runtime, choice
from leafpool_server.models.runtimes.candidates import Candidates
from support.networks import on_arrays

GAME = load_game("connect_four")


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """An empty disk cache."""
    monkeypatch.setattr(disk_cache, "cache_root", lambda: tmp_path)
    return tmp_path / "models"


class Clocked(Runtime):
    """It advances a clock that stands in for the real one."""

    now = 0.0

    def __init__(self, name, per_row, value=0):
        super().__init__(name, max_batch=64)
        self._per_row, self._value = per_row, value

    def run(self, leaves):
        Clocked.now += 0.001 + self._per_row * len(leaves)
        evaluations = uniform(leaves)
        evaluations.values += self._value
        return evaluations


def test_the_fastest_that_agrees_wins_and_alone_is_opened_again(folder, load, monkeypatch):
    opened = []

    def opener(name, *arguments):
        return lambda: opened.append(name) or Clocked(name, *arguments)

    openers = {
        "first": opener("first", 3e-4),
        "broken": opener("broken"),
        "fast": opener("fast", 2e-4),
        "wrong": opener("wrong", 1e-4, 0.5),
    }
    monkeypatch.setattr(Candidates, "openers", lambda _: openers)
    monkeypatch.setattr(choice, "time", type("Time", (), {"perf_counter": lambda: Clocked.now}))
    for _ in range(2):
        model = load(GAME, None, precision="float32")
        assert model.description.endswith("in fast")
        assert model.cost == pytest.approx((0.001, 2e-4))
    assert opened == [*openers, "fast"]

    openers["fast"] = opener("fast", 2e-4, 0.5)  # as a conversion that fails for other weights
    save_checkpoint(trainable.seeded(GAME), path := folder / "other.safetensors")
    assert load(GAME, path).description.endswith("in first")


def test_a_failed_export_costs_only_speed_and_is_tried_again(folder, load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", shutil.which("false"))
        model = load(GAME, None)
    assert "float32 on cpu (torch" in model.description
    assert "not in int8: the export to ONNX ended with status 1" in model.warnings[0]
    attempts = []
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: attempts.append(1) or os.stat("?"))
    load(GAME, None, precision="float32")
    assert attempts


def test_new_weights_are_neither_exported_nor_timed_again(
    load, tmp_path, monkeypatch, assert_evaluates_as
):
    save_checkpoint(trainable.seeded(GAME, seed=1), path := tmp_path / "net.safetensors")
    first = load(GAME, path)
    monkeypatch.delattr(subprocess, "run")
    monkeypatch.delattr(choice, "measure_cost")
    network = trainable.seeded(GAME, seed=2).eval()
    save_checkpoint(network, path)
    second = load(GAME, path)
    assert_evaluates_as(second, GAME, on_arrays(network))
    assert second.cost == first.cost


def test_a_warm_start_imports_no_converter_and_sends_no_telemetry(load):
    program = """
import os, sys
from leafpool_search import load_game
from leafpool_server.models import load_model

def check(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"

sys.addaudithook(check)
load_model(load_game("connect_four"), None, device="cpu")
assert {"onnx", "onnxruntime", "torch._dynamo"} & sys.modules.keys() == {"onnxruntime"}
"""
    load(GAME, None)
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", program], env=env, check=True)


def test_a_damaged_entry_is_made_again(folder):
    assert disk_cache.cached("key", lambda: b"first") == b"first"
    assert disk_cache.cached("key", lambda: b"second") == b"first"
    (entry,) = folder.iterdir()
    assert entry.stat().st_mode & 0o077 == 0
    entry.write_bytes(entry.read_bytes()[:-1])
    assert disk_cache.cached("key", lambda: b"third") == b"third"


def test_the_least_recently_used_entries_make_room(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 2500)
    for key in "abac":
        disk_cache.cached(key, lambda: bytes(1000))
        time.sleep(0.02)  # file times are coarse
    disk_cache.write("d", bytes(3000))  # which could never fit, and so displaces nothing
    assert [disk_cache.read(key) is not None for key in "abcd"] == [True, False, True, False]


def test_a_cache_that_cannot_be_written_only_warns(folder, caplog):
    folder.write_text("in the way")
    assert disk_cache.cached("key", lambda: b"made") == b"made"
    assert "nothing can be cached" in caplog.text


def test_auto_leaves_a_gpu_that_torch_cannot_run_with_a_warning(load, monkeypatch, caplog):
    def no_kernel(*shape, ones=torch.ones, **options):
        if str(options.get("device")).startswith("cuda"):
            raise RuntimeError("CUDA error: no kernel image is available\nand some advice")
        return ones(*shape, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    (warning,) = load(GAME, None, device="auto").warnings
    assert warning.startswith("running on the CPU")
    assert warning.endswith("no kernel image is available")
    assert warning in caplog.text
    with pytest.raises(ModelError, match="no kernel image"):
        load(GAME, None, device="cuda")


def test_int8_leaves_a_gpu_with_a_warning(load, monkeypatch):
    monkeypatch.setattr(choice, "choose_device", lambda _: torch.device("cuda", 0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "any")
    assert "int8 runs on the CPU" in load(GAME, None, device="auto", precision="int8").warnings[0]


@pytest.mark.parametrize("has_driver", [False, True])
def test_a_gpu_that_torch_does_not_see_is_a_warning(has_driver, load, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(devices, "NVIDIA_DRIVER", tmp_path if has_driver else tmp_path / "none")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert len(load(GAME, None, device="auto").warnings) == has_driver
