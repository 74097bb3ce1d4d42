"""The converter from ONNX to torch, with ONNX Runtime as the oracle."""

import copy
import io
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from leafpool_server.models.base import ModelError

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from leafpool_server.models.onnx_to_torch import to_torch  # noqa: E402

TYPES = onnx.TensorProto
node = onnx.helper.make_node


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


class NoCopiesToTheDevice(TorchDispatchMode):
    """The meta device fails on a read by the host, and this fails on a copy the other way."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        tensors = [t for t in tree_leaves((args, kwargs, result)) if isinstance(t, torch.Tensor)]
        assert len({t.device for t in tensors}) <= 1, function
        return result


def check(model, *batches):
    """Compare in float32, in float16 and on the meta device. A batch is a list of inputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    module = to_torch(model)
    half = copy.deepcopy(module).to(torch.float16)
    meta = copy.deepcopy(module).to("meta")
    for arrays in batches:
        feed = {info.name: x for info, x in zip(session.get_inputs(), arrays, strict=True)}
        expected = tuple(torch.from_numpy(y) for y in session.run(None, feed))
        inputs = [torch.tensor(x) for x in arrays]
        inputs = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
        torch.testing.assert_close(module(*inputs), expected, atol=1e-4, rtol=1e-4)
        assert all(np.array_equal(x, y) for x, y in zip(inputs, arrays, strict=True))
        torch.testing.assert_close(half(*halves(inputs)), halves(expected), atol=0.03, rtol=0.03)
        inputs = [x.to("meta") for x in inputs]
        with NoCopiesToTheDevice():
            outputs = meta(*inputs)
        assert [(y.shape, y.is_meta) for y in outputs] == [(y.shape, True) for y in expected]


def halves(tensors):
    return tuple(x.half() if x.is_floating_point() else x for x in tensors)


def graph(nodes, x, opset=18, outputs=("y",), **constants):
    """Return a model whose input "x" has the type and rank of `x`."""
    dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    proto = onnx.helper.make_graph(
        nodes,
        "test",
        [onnx.helper.make_tensor_value_info("x", dtype, [None] * x.ndim)],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()],
    )
    opsets = [onnx.helper.make_opsetid("", opset)]
    return onnx.helper.make_model(proto, opset_imports=opsets, ir_version=10)


def single(operator, x, *constants, opset=18, outputs=("y",), **attributes):
    """Return a model of one node, and its input."""
    named = {f"c{i}": value for i, value in enumerate(constants) if value is not None}
    inputs = ["x", *(f"c{i}" if f"c{i}" in named else "" for i in range(len(constants)))]
    return graph([node(operator, inputs, outputs, **attributes)], x, opset, outputs, **named), x


class ResNet(nn.Module):
    """Has two inputs, swish, and squeeze-and-excitation, as networks for shogi do."""

    def __init__(self):
        super().__init__()
        self.board, self.hands = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.Conv2d(2, 8, 1)
        self.norm = nn.BatchNorm2d(8)
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)
        self.body = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.excite, self.value = nn.Linear(16, 16), nn.Linear(200, 1)

    def forward(self, board, hands):
        x = functional.silu(self.norm(self.board(board) + self.hands(hands)))
        y = self.body(functional.pad(x, (1, 0, 0, 1))[:, :, :5, 1:])
        pooled = torch.cat([functional.adaptive_avg_pool2d(y, 1).flatten(1), y.mean((2, 3))], 1)
        gate, shift = self.excite(pooled).view(x.size(0), -1, 1, 1).split(8, 1)
        x = torch.relu(x + y * gate.sigmoid().expand_as(y) + shift)
        return x.flatten(1), self.value(x.reshape(x.size(0), -1)).tanh()


class Transformer(nn.Module):
    """Has a class token, a relative bias, a mask, and torch's own attention."""

    def __init__(self):
        super().__init__()
        self.embed, self.qkv, self.norm = nn.Linear(5, 8), nn.Linear(8, 24), nn.GroupNorm(2, 8)
        self.token = nn.Parameter(torch.randn(1, 1, 8))
        self.bias = nn.Parameter(torch.randn(2, 9))
        self.register_buffer("offsets", torch.randint(9, (26, 26)))
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True)

    def forward(self, board, hands):
        x = self.embed(torch.cat([board, hands], 1).flatten(2).transpose(1, 2))
        x = torch.cat([self.token.expand(x.size(0), -1, -1), x], 1)
        batch, tokens, width = x.shape
        q, k, v = (t.reshape(batch, tokens, 2, width // 2) for t in self.qkv(x).chunk(3, -1))
        scores = torch.einsum("bihd,bjhd->bhij", q, k) / width**0.5 + self.bias[:, self.offsets]
        scores = scores.masked_fill(self.offsets == 0, -torch.inf).softmax(-1)
        x = self.layer(x + (scores @ v.transpose(1, 2)).transpose(1, 2).flatten(2))
        x = self.norm(x.transpose(1, 2))
        return x[:, :, 1:].flatten(1).log_softmax(1), x[:, 0, 0] + x.new_ones(batch)


def boards(batch):
    return [floats(batch, 3, 5, 5), floats(batch, 2, 5, 5)]


def export(network, opset, dynamo=False):
    torch.manual_seed(0)
    inputs = tuple(map(torch.from_numpy, boards(4)))
    options = {"input_names": ["a", "b"], "opset_version": opset, "dynamo": dynamo}
    with warnings.catch_warnings(action="ignore"):
        if dynamo:
            shapes = [{0: torch.export.Dim("batch")}] * 2
            program = torch.onnx.export(network().eval(), inputs, dynamic_shapes=shapes, **options)
            return program.model_proto
        file, axes = io.BytesIO(), {"a": {0: "batch"}, "b": {0: "batch"}}
        torch.onnx.export(network().eval(), inputs, file, dynamic_axes=axes, **options)
        return onnx.load_from_string(file.getvalue())


@pytest.mark.parametrize(
    ("network", "opset"),
    [(ResNet, 9), (ResNet, 11), (ResNet, 17), (Transformer, 14), (Transformer, 17)],
)
def test_networks_from_the_torchscript_exporter(network, opset):
    check(export(network, opset), boards(1), boards(2), boards(7))


@pytest.mark.slow
def test_a_network_from_the_dynamo_exporter():
    pytest.importorskip("onnxscript")
    check(export(Transformer, 18, dynamo=True), boards(1), boards(2), boards(7))


def test_nodes_have_the_form_that_later_passes_recognize():
    module = to_torch(export(ResNet, 17))
    calls = {n.target: n for n in reversed(module.graph.nodes) if n.op == "call_function"}
    assert {torch.relu, torch.sigmoid, torch.add, torch.mul, functional.linear} <= calls.keys()
    assert calls[torch.conv2d].args[1].op == "get_attr"
    assert calls[torch.conv2d].args[2:] == (None, [1, 1], [1, 1], [1, 1], 1)
    assert calls[torch.batch_norm].args[5:] == (False, 0.0, pytest.approx(1e-5), False)
    assert calls[torch.cat].args[1] == 1
    assert not any(n.kwargs for n in module.graph.nodes)
    assert len({b.data_ptr() for b in module.buffers()}) == len(list(module.buffers()))


X, MATRIX, KERNEL = floats(2, 4, 5, 6), floats(3, 4), floats(6, 4, 3, 2) / 4
INTEGERS, f32 = np.array([-7, -1, 0, 5, 8]), np.float32
UNARY = """Relu Sigmoid Tanh LeakyRelu Elu Selu Mish Softplus Softsign HardSigmoid HardSwish Neg Abs
    Sign Exp Erf Sin Cos IsNaN Identity Dropout Softmax LogSoftmax GlobalMaxPool GlobalAveragePool
    Flatten Transpose Shape Size ArgMax Trilu Clip"""
BINARY = "Add Sub Mul Div Max Min Equal Less Greater LessOrEqual GreaterOrEqual"
REDUCTIONS = ["Sum", "Mean", "Max", "Min", "Prod", "L2", "LogSumExp"]
CASES = [
    *(single(name, X) for name in UNARY.split()),
    *(single(name, x, x[::-1] + 2) for name in BINARY.split() for x in (MATRIX, INTEGERS)),
    *(single(name, abs(X) + 1) for name in ("Sqrt", "Log", "Reciprocal")),
    *(single(name, f32([-1.5, 0.25, 2.5])) for name in ("Floor", "Ceil", "Round")),
    *(single(name, X > 0, X[0] < 1) for name in ("And", "Or", "Xor")),
    *(single(f"Reduce{name}", X, [1, -1], keepdims=0) for name in REDUCTIONS),
    *(single(f"Reduce{name}", MATRIX, opset=11) for name in REDUCTIONS),
    *(single("Pad", X, [0, 1, 2, 0, 0, 0, 1, 3], mode=m, opset=19) for m in ("edge", "reflect")),
    single("Pad", X, [2, 1], None, [-1], mode="wrap", opset=19),
    single("Pad", X, [0, 1, -2, 0, 0, 0, 1, 3], f32(2)),
    single("Conv", X, KERNEL, floats(6), pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2]),
    single("Conv", X, KERNEL, auto_pad="SAME_UPPER"),
    single("Conv", X, KERNEL, auto_pad="SAME_LOWER"),
    single("Conv", X[0], floats(5, 1, 3), group=5, auto_pad="VALID"),
    single("MaxPool", X, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    single("MaxPool", X, kernel_shape=[2, 3], auto_pad="SAME_UPPER"),
    single("AveragePool", X, kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    single("AveragePool", X, kernel_shape=[3, 3], pads=[0, 1, 2, 1], count_include_pad=1),
    single("Gemm", MATRIX, floats(3, 5), floats(4, 1), transA=1, alpha=0.5, beta=2.0),
    single("Gemm", MATRIX, floats(5, 4), transB=1),
    single("LayerNormalization", X, floats(6), axis=2, epsilon=0.1),
    single("RMSNormalization", X, floats(6), opset=23),
    single("Gelu", X, approximate="tanh", opset=20),
    single("PRelu", X, floats(4, 1, 1)),
    single("Softmax", X, opset=11),
    single("LogSoftmax", X, axis=2, opset=11),
    single("Clip", X, min=0.0, max=3e38, opset=9),
    single("Clip", X, None, f32(0.5)),
    single("Pow", X, 2),
    single("Mod", INTEGERS, -3),
    single("Mod", INTEGERS, -3, fmod=1),
    single("Not", X > 0),
    single("Where", X > 0, floats(6), f32(1)),
    single("Cast", INTEGERS, to=TYPES.FLOAT),
    single("Cast", f32([-1.5, 0, 2.5]), to=TYPES.INT32),
    single("CastLike", INTEGERS, f32(0)),
    single("Shape", X, start=1, end=-1),
    single("Reshape", X, [0, -1, 0]),
    single("Flatten", X, axis=-1),
    single("Squeeze", floats(1, 3, 1), [-1]),
    single("Squeeze", floats(1, 3, 1)),
    single("Unsqueeze", MATRIX, axes=[-1, 0], opset=11),
    single("Expand", floats(3, 1), [2, 1, 4]),
    single("Expand", floats(3, 1), [4]),
    single("Tile", MATRIX, [2, 3]),
    single("Split", X, axis=2, num_outputs=2, outputs=("y", "z")),
    single("Split", X, [1, 3], axis=1, outputs=("y", "z")),
    single("Slice", X, [-2, 1], [-(2**63), 2**63 - 1], [-1, 1], [-2, 2]),
    single("Slice", X, starts=[1, 0], ends=[9, -1], opset=9),
    single("Gather", X, [[0, -1], [2, 2]], axis=-2),
    single("Gather", X, -1, axis=1),
    single("GatherElements", MATRIX, [[0, -1], [2, 2], [1, 0]], axis=1),
    single("GatherND", X, [[0, -1], [1, 2]]),
]


@pytest.mark.parametrize(("model", "x"), CASES, ids=[m.graph.node[0].op_type for m, _ in CASES])
def test_single_operators(model, x):
    check(model, [x])


def test_values_made_from_shapes_reach_the_device_without_a_copy():
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "zero"], ["batch"]),
        node("Range", ["zero", "batch", "one"], ["rows"]),
        node("Gather", ["x", "rows"], ["same"]),
        node("Sub", ["batch", "one"], ["last"]),
        node("Gather", ["x", "last"], ["last_row"]),
        node("Gather", ["table", "batch"], ["row"]),
        node("Cast", ["shape"], ["sizes"], to=TYPES.FLOAT),
        node("ConstantOfShape", ["shape"], ["zeros"]),
        node("Sum", ["same", "last_row", "row", "sizes", "zeros"], ["y"]),
    ]
    model = graph(nodes, MATRIX, zero=0, one=1, table=floats(9, 2))
    check(model, [floats(1, 2)], [floats(5, 2)])


def test_a_channels_last_network_with_int32_shapes_as_tf2onnx_writes_them():
    nodes = [
        node("Transpose", ["x"], ["planes"], perm=[0, 3, 1, 2]),
        node("Transpose", ["kernel"], ["weight"], perm=[3, 2, 0, 1]),
        node("Conv", ["planes", "weight"], ["features"], pads=[1, 1, 1, 1]),
        node("Transpose", ["features"], ["cells"], perm=[0, 2, 3, 1]),
        node("Shape", ["cells"], ["shape"]),
        node("Cast", ["shape"], ["shape32"], to=TYPES.INT32),
        node("Slice", ["shape32", "start", "end"], ["batch"]),
        node("Concat", ["batch", "rest"], ["sizes32"], axis=0),
        node("Cast", ["sizes32"], ["sizes"], to=TYPES.INT64),
        node("Reshape", ["cells", "sizes"], ["y"]),
    ]
    model = graph(nodes, X, 13, kernel=floats(3, 3, 6, 2), start=[0], end=[1], rest=np.int32([-1]))
    check(model, [X], [X[:1]])


def test_a_float16_file_becomes_a_float32_module():
    nodes = [
        node("Cast", ["x"], ["half"], to=TYPES.FLOAT16),
        node("MatMul", ["half", "weight"], ["product"]),
        node("Cast", ["product"], ["y"], to=TYPES.FLOAT),
    ]
    weight = floats(4, 2).astype(np.float16)
    model = graph(nodes, MATRIX, weight=weight)
    # Old files also list their weights as inputs.
    model.graph.input.insert(0, onnx.helper.make_tensor_value_info("weight", TYPES.FLOAT16, [4, 2]))
    (y,) = to_torch(model)(torch.from_numpy(MATRIX))
    torch.testing.assert_close(y, torch.from_numpy(MATRIX @ f32(weight)))


REFUSALS = {
    "NonZero": single("NonZero", X)[0],
    "com.microsoft.Gelu": single("Gelu", X, domain="com.microsoft")[0],
    "opset 6": single("Relu", X, opset=6)[0],
    "Selu.*gamma": single("Selu", X, gamma=2.0)[0],
    "auto_pad=SAME_UPPER": single("Conv", X, KERNEL, auto_pad="SAME_UPPER", strides=[2, 2])[0],
    "dilations": single("AveragePool", X, kernel_shape=[2, 2], dilations=[2, 2], opset=19)[0],
    "count_include_pad": single("AveragePool", X, kernel_shape=[2, 2], pads=[0, 0, 1, 1])[0],
    "'indices' of MaxPool": single("MaxPool", X, kernel_shape=[2, 2], outputs=("y", "indices"))[0],
    "training_mode=1": single("BatchNormalization", X, *floats(4, 4), training_mode=1)[0],
    "Dropout.*training_mode": single("Dropout", X, f32(0.5), True)[0],
    "noop_with_empty_axes": single("ReduceSum", X, noop_with_empty_axes=1)[0],
    "STRING": single("Cast", X, to=TYPES.STRING)[0],
    "Conv.*not constant": graph([node("Conv", ["x", "x"], ["y"])], X),
    "Reshape.*input's values": graph([node("Reshape", ["x", "x"], ["y"])], INTEGERS),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_is_not_supported_is_refused_by_name(message):
    with pytest.raises(ModelError, match=message):
        to_torch(REFUSALS[message])
