"""Every format on every runtime, against the torch module in float32 on the CPU."""

import pytest
import torch
from torch import nn

from leafpool_search import from_network, load_game
from leafpool_server.models import loading
from leafpool_server.models.checkpoint import load_checkpoint
from leafpool_server.models.devices import CPU
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.runtimes.accuracy import Accuracy
from leafpool_server.models.runtimes.candidates import Candidates
from leafpool_server.models.runtimes.cuda_runtime import CudaRuntime
from support.networks import TwoStems, on_arrays, write_onnx, write_program

SHOGI = load_game("shogi")
CHECKPOINT = loading.BUNDLED / "shogi.safetensors"
FILES = {
    "checkpoint": (lambda: load_checkpoint(CHECKPOINT, SHOGI).eval(), None),
    "relu.pt2": (lambda: TwoStems(nn.ReLU(inplace=True)), write_program),
    "swish.onnx": (lambda: TwoStems(nn.SiLU()), write_onnx),
    "opset9.onnx": (lambda: TwoStems(nn.ReLU()), lambda *given: write_onnx(*given, opset=9)),
}


@pytest.fixture(
    scope="module",
    params=[pytest.param(n, marks=[pytest.mark.slow] if ".pt2" in n else []) for n in FILES],
)
def saved(request, tmp_path_factory):
    """A file, and the network in it as a function."""
    make, write = FILES[request.param]
    path = write(make(), SHOGI, tmp_path_factory.mktemp("f") / request.param) if write else None
    return path or CHECKPOINT, on_arrays(make())


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-4), ("float16", 0.02), ("bfloat16", 0.1)]
)
def test_a_file_serves_in_each_precision(
    saved, device, precision, tolerance, load, assert_evaluates_as
):
    path, network = saved
    model = load(SHOGI, path, device=device, precision=precision, max_batch=16)
    error = assert_evaluates_as(model, SHOGI, network, tolerance)
    assert (error > 1e-5) == (precision != "float32")  # so float32 is not TF32 either
    assert f"{precision} " in model.description
    assert ("CUDA graphs" in model.description) == (device == "cuda")
    assert not model.warnings


def test_each_candidate_on_the_cpu_gives_the_same_answers(saved, assert_evaluates_as):
    path, network = saved
    candidates = Candidates(SHOGI, loading.read_network(path, SHOGI), Hardware("cpu"), CPU)
    openers = candidates.openers()
    assert openers.keys() == {"torch", "ONNX Runtime", "Winograd"}
    for open_runtime in openers.values():
        assert_evaluates_as(open_runtime(), SHOGI, network, 1e-5)


def test_the_gpus_graph_is_folded_and_fused(saved, device, assert_evaluates_as):
    path, network = saved
    module = loading.read_network(path, SHOGI).to_torch()
    runtime = CudaRuntime(SHOGI, module, torch.device(device), "float32", max_batch=16)
    assert_evaluates_as(runtime, SHOGI, network)
    code = runtime.module.code
    assert code.count("fused_layer(") == (7 if path == CHECKPOINT else 3)
    assert code.count("batch_norm(") == (path == CHECKPOINT)  # that of its value head
    assert "padded_planes(" in code


def test_int8_stays_near_float32_and_says_how_near(saved, load, leaves_of):
    path, network = saved
    model, leaves = load(SHOGI, path, precision="int8"), leaves_of(SHOGI, 24)
    accuracy = Accuracy.of(leaves, model.evaluate(leaves), from_network(network)(leaves))
    assert accuracy.agreement >= 0.75
    assert 1e-5 < accuracy.value_error < 0.03
    assert "int8 on cpu" in model.description
    assert "the top move is float32's in" in model.description
