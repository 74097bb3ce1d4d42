"""ONNX files, built node by node."""

import math

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16

from leafpool_search import load_game
from leafpool_server.models import ModelError
from leafpool_server.models.runtimes import choice

CONNECT_FOUR, SHOGI = load_game("connect_four"), load_game("shogi")
PLANES = {"planes": ["batch", 2, 6, 7]}
DLSHOGI_INPUTS = {"input1": ["batch", 62, 9, 9], "input2": ["batch", 57, 9, 9]}
DLSHOGI_OUTPUTS = ("output_policy", "output_value")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def write(path, inputs, logits=7, outputs=("logits", "value"), backwards=False, seed=0, **options):
    """Save a linear network whose value is a sigmoid. Returns the same as a NumPy function."""
    rng, width = np.random.default_rng(seed), sum(math.prod(shape[1:]) for shape in inputs.values())
    sizes = {"hidden": (width, 4), "policy": (4, logits), "score": (4, 1)}
    sizes["bias"] = (logits,)  # ONNX Runtime repacks a matrix, but reads this where it lies
    weights = {name: rng.normal(0, 0.2, size).astype(np.float32) for name, size in sizes.items()}
    nodes = [
        *(helper.make_node("Flatten", [name], [f"flat_{name}"]) for name in inputs),
        helper.make_node("Concat", [f"flat_{name}" for name in inputs], ["flat"], axis=1),
        helper.make_node("MatMul", ["flat", "hidden"], ["features"]),
        helper.make_node("MatMul", ["features", "policy"], ["scores"]),
        helper.make_node("Sub", ["scores", "bias"], [outputs[0]]),
        helper.make_node("MatMul", ["features", "score"], ["odds"]),
        helper.make_node("Sigmoid", ["odds"], [outputs[1]]),
    ]
    step = -1 if backwards else 1
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in inputs.items()][::step],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs][::step],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path, **options)

    def network(*arrays):
        features = (
            np.hstack([array.reshape(len(array), -1) for array in arrays]) @ weights["hidden"]
        )
        odds = features @ weights["score"]
        return features @ weights["policy"] - weights["bias"], 1 / (1 + np.exp(-odds))

    return network


def test_a_file_runs_as_it_is(device, load, path, assert_evaluates_as):
    network = write(path, PLANES)
    model = load(CONNECT_FOUR, path, device=device, max_batch=10)
    assert_evaluates_as(model, CONNECT_FOUR, network, 1e-4 if device == "cpu" else 5e-3)


@pytest.mark.parametrize("backwards", [False, True])
def test_dlshogi_is_known_by_its_names_and_its_value_is_converted(
    backwards, load, path, assert_evaluates_as
):
    network = write(path, DLSHOGI_INPUTS, 2187, DLSHOGI_OUTPUTS, backwards)

    def converted(*inputs):
        logits, win_probability = network(*inputs)
        return logits, 2 * win_probability - 1

    assert_evaluates_as(load(SHOGI, path), SHOGI, converted)


def test_overwriting_the_weights_spares_the_model(load, path, assert_evaluates_as):
    weights = path.with_name("weights")
    network = write(path, DLSHOGI_INPUTS, 2187, save_as_external_data=True, location=weights.name)
    model = load(SHOGI, path)
    weights.write_bytes(bytes(weights.stat().st_size + 1))
    assert_evaluates_as(model, SHOGI, network)


@pytest.mark.parametrize(
    ("game", "inputs", "logits", "cause"),
    [
        (SHOGI, DLSHOGI_INPUTS | {"input2": ["batch", 119, 9, 9]}, 2187, "entering-king"),
        (SHOGI, {"input1": [8, 62, 9, 9], "input2": [8, 57, 9, 9]}, 2187, "fixed at 8"),
        (SHOGI, DLSHOGI_INPUTS, 1496, r"shogi needs \[1, 2187\]"),
        (CONNECT_FOUR, DLSHOGI_INPUTS, 2187, r"connect_four gives \[B, 2, 6, 7\]"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(game, inputs, logits, cause, load, path):
    write(path, inputs, logits, DLSHOGI_OUTPUTS)
    with pytest.raises(ModelError, match=cause):
        load(game, path)


def test_an_operator_that_torch_lacks_keeps_a_file_on_the_cpu_with_a_warning(
    load, path, monkeypatch, assert_evaluates_as
):
    network, model = write(path, PLANES), onnx.load(path)
    model.graph.node[-1].output[0] = "probability"
    model.graph.node.append(helper.make_node("Shrink", ["probability"], ["value"], lambd=0.0))
    onnx.save(model, path)
    monkeypatch.setattr(choice, "choose_device", lambda _: torch.device("cuda", 0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "any")
    served = load(CONNECT_FOUR, path, device="auto")
    assert_evaluates_as(served, CONNECT_FOUR, network)
    assert "running on the CPU" in served.warnings[0]
    with pytest.raises(ModelError, match=r"cannot run on CUDA: .*Shrink"):
        load(CONNECT_FOUR, path, device="cuda")


def test_a_file_that_was_converted_to_float16(device, load, path, assert_evaluates_as):
    network = write(path, PLANES)
    onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), path)
    for precision in ("auto", "float16"):
        model = load(CONNECT_FOUR, path, device=device, precision=precision)
        assert_evaluates_as(model, CONNECT_FOUR, network, 5e-3)
    with pytest.raises(ModelError, match="int8 needs a file in float32"):
        load(CONNECT_FOUR, path, precision="int8")
