"""The rewrite of convolutions, with ONNX Runtime's own as the oracle."""

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from leafpool_server.models import ModelError
from leafpool_server.models.runtimes.winograd import with_winograd

RNG = np.random.default_rng(0)


def convolution(board, *, bias=True, kernel=(24, 16, 3, 3), **attributes):
    weights = {"kernel": kernel, "bias": kernel[:1]} if bias else {"kernel": kernel}
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", *weights], ["y"], **attributes)],
        "test",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 16, *board])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(RNG.normal(size=s)), n) for n, s in weights.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])


@settings(max_examples=30)
@given(st.tuples(st.integers(1, 19), st.integers(1, 19)), st.integers(1, 5), st.booleans())
def test_it_is_the_same_convolution_on_any_board(board, rows, bias):
    model = convolution(board, bias=bias, pads=[1] * 4)
    rewritten = with_winograd(model)
    assert "Conv" not in [node.op_type for node in onnx.load_from_string(rewritten).graph.node]
    planes = {"x": np.float32(RNG.normal(size=(rows, 16, *board)))}
    ours, theirs = (
        onnxruntime.InferenceSession(each).run(None, planes)[0]
        for each in (rewritten, model.SerializeToString())
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())


@pytest.mark.parametrize(
    "other",
    [
        {},
        {"pads": [1, 1, 0, 0]},
        {"pads": [1] * 4, "strides": [2, 2]},
        {"pads": [1] * 4, "dilations": [2, 2]},
        {"pads": [1] * 4, "kernel": (24, 16, 5, 5)},
    ],
)
def test_other_convolutions_are_left_alone(other):
    with pytest.raises(ModelError, match="no 3x3 convolution"):
        with_winograd(convolution((9, 9), **other))
