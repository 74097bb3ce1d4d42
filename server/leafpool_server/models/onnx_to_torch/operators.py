"""The table of supported ONNX operators. Each entry turns an operation into torch calls.

Later passes recognize convolutions, batch norms, linear layers, `relu`, `sigmoid`, `add`, `mul`
and `cat` by their function and their positional arguments, so those calls must keep their form.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from leafpool_server.models.base import ModelError
from leafpool_server.models.onnx_to_torch import functions
from leafpool_server.models.onnx_to_torch.builder import LIKE, Value
from leafpool_server.models.onnx_to_torch.operation import Operation, read_dtype, read_tensor

Operator = Callable[[Operation], Value | list[Value]]
Function = Callable[..., Any]


def _direct(function: Function, **defaults: Any) -> Operator:
    """The function takes the operation's inputs, and then the attributes named here."""
    return lambda op: op.call(
        function, *op.inputs, *(op.attribute(name, value) for name, value in defaults.items())
    )


def _variadic(function: Function) -> Operator:
    return lambda op: functools.reduce(
        functools.partial(op.call, function), [op[i] for i in range(len(op.inputs))]
    )


def _reduction(kind: str) -> Operator:
    def convert(op: Operation) -> Value:
        axes = op.numbers(1, "axes")
        op.choice("noop_with_empty_axes", *((0, 1) if axes and isinstance(axes, list) else (0,)))
        return op.call(functions.reduce, op[0], kind, axes, bool(op.attribute("keepdims", 1)))

    return convert


def _softmax(function: Function) -> Operator:
    def convert(op: Operation) -> Value:
        axis = op.attribute("axis", -1 if op.opset >= 13 else 1)
        if op.opset >= 13 or axis == -1:
            return op.call(function, op[0], axis)
        # Older opsets normalize over all the axes from `axis` on.
        rows = op.call(function, op.call(functions.flatten, op[0], axis), 1)
        return op.call(functions.reshape_as, rows, op[0])

    return convert


def _window(op: Operation, kernel: list[int]) -> tuple[list[int], list[int], list[int], list[int]]:
    """Return the strides, the dilations, and the padding before and after each spatial axis."""
    rank = len(kernel)
    if not 1 <= rank <= 3:
        raise ModelError(f"kernel_shape={kernel} is not supported")
    strides, dilations = op.attribute("strides", [1] * rank), op.attribute("dilations", [1] * rank)
    pads = op.attribute("pads", [0] * 2 * rank)
    # With a stride, the padding that SAME asks for would depend on the input's size.
    same = ("SAME_UPPER", "SAME_LOWER") if max(strides) == 1 else ()
    if (mode := op.choice("auto_pad", "NOTSET", "VALID", *same)) != "NOTSET":
        totals = [(k - 1) * d * (mode in same) for k, d in zip(kernel, dilations, strict=True)]
        less, more = [n // 2 for n in totals], [n - n // 2 for n in totals]
        pads = less + more if mode == "SAME_UPPER" else more + less
    return strides, dilations, pads[:rank], pads[rank:]


def _padded(op: Operation, before: list[int], after: list[int], value: float) -> Value:
    """Return the first input with padding that torch's convolutions and pools cannot add."""
    return op.call(functions.pad, op[0], [0, 0, *before, 0, 0, *after], value, None, "constant")


def _conv(op: Operation) -> Value:
    x, weight = op[0], op[1]
    if not isinstance(weight, Tensor):
        raise ModelError("a weight that is not constant is not supported")
    kernel = op.choice("kernel_shape", list(weight.shape[2:]))
    strides, dilations, pads, after = _window(op, kernel)
    if pads != after:
        x, pads = _padded(op, pads, after, 0.0), [0] * len(kernel)
    conv = getattr(torch, f"conv{len(kernel)}d")
    groups = op.attribute("group", 1)
    return op.call(conv, x, weight, op.optional(2), strides, pads, dilations, groups)


def _pool(op: Operation, average: bool) -> Value:
    x, kernel = op[0], op.attribute("kernel_shape", [])
    strides, dilations, pads, after = _window(op, kernel)
    ceil, count_pads = bool(op.attribute("ceil_mode")), bool(op.attribute("count_include_pad"))
    op.attribute("storage_order")  # It affects only the indices, an output that is refused.
    if pads != after or any(2 * n > k for n, k in zip(pads, kernel, strict=True)):
        if ceil or (average and not count_pads):
            setting = "ceil_mode=1" if ceil else "count_include_pad=0"
            raise ModelError(f"pads={pads + after} with {setting} is not supported")
        x, pads = _padded(op, pads, after, 0.0 if average else -math.inf), [0] * len(kernel)
    if not average:
        pool = getattr(torch, f"max_pool{len(kernel)}d")
        return op.call(pool, x, kernel, strides, pads, dilations, ceil)
    if max(dilations) > 1:
        raise ModelError(f"dilations={dilations} is not supported")
    pool = getattr(functional, f"avg_pool{len(kernel)}d")
    return op.call(pool, x, kernel, strides, pads, ceil, count_pads)


def _batch_norm(op: Operation) -> Value:
    op.choice("training_mode", 0)
    op.choice("spatial", 1)
    op.attribute("momentum")  # It matters only in training.
    if op.output_count > 1:
        raise ModelError("training mode is not supported")
    return op.call(torch.batch_norm, *op.inputs, False, 0.0, op.attribute("epsilon", 1e-5), False)


def _layer_norm(op: Operation, function: Function, *bias: Value | None) -> Value:
    op.choice("stash_type", 1)  # Torch also keeps the statistics in float32.
    axis, epsilon = op.attribute("axis", -1), op.attribute("epsilon", 1e-5)
    return op.call(function, op[0], op[1], *bias, axis, epsilon)


def _gemm(op: Operation) -> Value:
    x = op.call(torch.transpose, op[0], -1, -2) if op.attribute("transA") else op[0]
    weight = op[1] if op.attribute("transB") else op.call(torch.t, op[1])
    bias = op.optional(2)
    if (alpha := op.attribute("alpha", 1.0)) != 1:
        weight = op.call(torch.mul, weight, _constant(alpha))
    if (beta := op.attribute("beta", 1.0)) != 1 and bias is not None:
        bias = op.call(torch.mul, bias, _constant(beta))
    if bias is None or (
        isinstance(bias, Tensor) and isinstance(weight, Tensor) and bias.shape == weight.shape[:1]
    ):
        return op.call(functional.linear, x, weight, bias)
    return op.call(torch.add, op.call(functional.linear, x, weight, None), bias)


def _constant(value: Any, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.tensor(value, dtype=dtype, device="cpu")


def _read_constant(op: Operation) -> Value:
    (name,) = op.unread
    if name == "value":
        return read_tensor(op.attribute(name))
    if name in ("value_int", "value_ints", "value_float", "value_floats"):
        return _constant(op.attribute(name), torch.int64 if "int" in name else torch.float32)
    raise ModelError(f"the attribute {name} is not supported")


def _constant_of_shape(op: Operation) -> Value:
    proto = op.attribute("value")
    value = _constant(0.0) if proto is None else read_tensor(proto).reshape(())
    return op.call(functions.expand, value, op.numbers(0))


def _cast(op: Operation) -> Value:
    op.attribute("saturate")  # These two affect only 8-bit floats, which are refused.
    op.attribute("round_mode")
    if len(op.inputs) == 2:
        return op.call(functions.cast, op[0], op[1])
    dtype = read_dtype(op.attribute("to"))
    return op.call(functions.cast, op[0], LIKE if dtype.is_floating_point else dtype)


def _clip(op: Operation) -> Value:
    # The bounds are tensors because torch refuses a Python number that overflows float16.
    low, high = (
        _constant(op.attribute(name)) if name in op.unread else op.optional(index)
        for index, name in ((1, "min"), (2, "max"))
    )
    return op[0] if low is None and high is None else op.call(torch.clamp, op[0], low, high)


def _dropout(op: Operation) -> Value:
    op.attribute("ratio")  # These two matter only in training.
    op.attribute("seed")
    if op.numbers(2):
        raise ModelError("training_mode is not supported")
    return op[0]


def _argmax(op: Operation) -> Value:
    op.choice("select_last_index", 0)
    return op.call(torch.argmax, op[0], op.attribute("axis", 0), bool(op.attribute("keepdims", 1)))


def _shape(op: Operation) -> Value:
    start, end = op.attribute("start", 0), op.attribute("end", 2**31)
    return op.call(functions.strided_slice, op.shape(op[0]), [start], [end], None, None)


def _slice(op: Operation) -> Value:
    bounds = [op.numbers(i, name) for i, name in enumerate(("starts", "ends", "axes", "steps"), 1)]
    return op.call(functions.strided_slice, op[0], *bounds)


def _split(op: Operation) -> list[Value]:
    sizes, axis = op.numbers(1, "split"), op.attribute("axis", 0)
    count = op.choice("num_outputs", op.output_count)
    return [op.call(functions.split, op[0], sizes, axis, count, i) for i in range(count)]


def _gather(op: Operation) -> Value:
    indices, axis = op[1], op.attribute("axis", 0)
    if isinstance(indices, Tensor) and indices.ndim == 0:
        return op.call(torch.select, op[0], axis, indices.item())
    return op.call(functions.gather_slices, op[0], indices, axis)


def _gather_nd(op: Operation) -> Value:
    op.choice("batch_dims", 0)
    return op.call(functions.gather_nd, op[0], op[1])


def _pad(op: Operation) -> Value:
    mode = op.choice("mode", "constant", "reflect", "edge", "wrap")
    pads, value, axes = op.numbers(1, "pads"), op.numbers(2, "value"), op.numbers(3)
    return op.call(functions.pad, op[0], pads, value, axes, mode)


OPERATORS: dict[str, Operator] = {
    # Layers
    "Conv": _conv,
    "Gemm": _gemm,
    "MatMul": _direct(torch.matmul),
    "Einsum": lambda op: op.call(torch.einsum, op.attribute("equation"), *op.inputs),
    "MaxPool": lambda op: _pool(op, average=False),
    "AveragePool": lambda op: _pool(op, average=True),
    "GlobalMaxPool": _direct(functions.global_max_pool),
    "GlobalAveragePool": _direct(functions.global_average_pool),
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _direct(functions.instance_norm, epsilon=1e-5),
    "LayerNormalization": lambda op: _layer_norm(op, functions.layer_norm, op.optional(2)),
    "RMSNormalization": lambda op: _layer_norm(op, functions.rms_norm),
    "Dropout": _dropout,
    # Activations
    "Relu": _direct(torch.relu),
    "Sigmoid": _direct(torch.sigmoid),
    "Tanh": _direct(torch.tanh),
    "LeakyRelu": _direct(functional.leaky_relu, alpha=0.01),
    "PRelu": _direct(functions.prelu),
    "Elu": _direct(functional.elu, alpha=1.0),
    "Selu": _direct(torch.selu),
    "Gelu": _direct(functions.gelu, approximate="none"),
    "Mish": _direct(functional.mish),
    "Softplus": _direct(functional.softplus),
    "Softsign": _direct(functional.softsign),
    "HardSigmoid": _direct(functions.hard_sigmoid, alpha=0.2, beta=0.5),
    "HardSwish": _direct(functional.hardswish),
    "Softmax": _softmax(torch.softmax),
    "LogSoftmax": _softmax(torch.log_softmax),
    "Clip": _clip,
    # Arithmetic and logic
    **{
        name: _direct(getattr(torch, name.lower()))
        for names in (
            ("Add", "Sub", "Mul", "Neg", "Abs", "Sign", "Floor", "Ceil", "Round", "Reciprocal"),
            ("Sqrt", "Exp", "Log", "Erf", "Sin", "Cos", "Less", "Greater", "IsNaN", "Where"),
        )
        for name in names
    },
    "Div": _direct(functions.divide),
    "Pow": _direct(functions.power),
    "Mod": lambda op: op.call(torch.fmod if op.attribute("fmod") else torch.remainder, *op.inputs),
    "Sum": _variadic(torch.add),
    "Max": _variadic(torch.maximum),
    "Min": _variadic(torch.minimum),
    "Equal": _direct(torch.eq),
    "LessOrEqual": _direct(torch.le),
    "GreaterOrEqual": _direct(torch.ge),
    "Not": _direct(torch.logical_not),
    "And": _direct(torch.logical_and),
    "Or": _direct(torch.logical_or),
    "Xor": _direct(torch.logical_xor),
    # Reductions
    "ReduceSum": _reduction("sum"),
    "ReduceMean": _reduction("mean"),
    "ReduceMax": _reduction("amax"),
    "ReduceMin": _reduction("amin"),
    "ReduceProd": _reduction("prod"),
    "ReduceL2": _reduction("norm"),
    "ReduceLogSumExp": _reduction("logsumexp"),
    "ArgMax": _argmax,
    # Constants, types and shapes
    "Constant": _read_constant,
    "ConstantOfShape": _constant_of_shape,
    "Range": lambda op: op.call(functions.arange, *map(op.numbers, range(3)), LIKE),
    "Identity": lambda op: op[0],
    "Cast": _cast,
    "CastLike": _cast,
    "Shape": _shape,
    "Size": lambda op: op.call(torch.prod, op.shape(op[0])),
    # Rearranging
    "Reshape": lambda op: op.call(
        functions.reshape, op[0], op.numbers(1), bool(op.attribute("allowzero"))
    ),
    "Flatten": _direct(functions.flatten, axis=1),
    "Squeeze": lambda op: op.call(functions.squeeze, op[0], op.numbers(1, "axes")),
    "Unsqueeze": lambda op: op.call(functions.unsqueeze, op[0], op.numbers(1, "axes")),
    "Transpose": _direct(functions.transpose, perm=None),
    "Expand": lambda op: op.call(functions.expand, op[0], op.numbers(1)),
    "Tile": lambda op: op.call(torch.tile, op[0], op.numbers(1)),
    "Concat": lambda op: op.call(torch.cat, list(op.inputs), op.attribute("axis")),
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "GatherElements": _direct(functions.gather_elements, axis=0),
    "GatherND": _gather_nd,
    "Trilu": lambda op: op.call(
        torch.triu if op.attribute("upper", 1) else torch.tril, op[0], op.numbers(1) or 0
    ),
    "Pad": _pad,
}
