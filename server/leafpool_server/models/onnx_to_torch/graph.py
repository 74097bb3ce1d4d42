"""Walks an ONNX graph, and converts one node after another."""

from collections.abc import Iterator

import onnx
from torch.fx import GraphModule

from leafpool_server.models.base import ModelError
from leafpool_server.models.onnx_to_torch.builder import Builder, Value
from leafpool_server.models.onnx_to_torch.operation import Operation, read_dtype, read_tensor
from leafpool_server.models.onnx_to_torch.operators import OPERATORS

_STANDARD_DOMAINS = ("", "ai.onnx")
_OLDEST_OPSET = 7  # Earlier opsets broadcast by other rules.


def to_torch(model: onnx.ModelProto) -> GraphModule:
    """Return a float32 module that maps the graph's inputs to a tuple of its outputs.

    The module follows `to(device, dtype)`, and its forward pass copies nothing between the host
    and the device. Anything that it would not compute as ONNX defines raises `ModelError`.
    """
    graph = model.graph
    opset = next((o.version for o in model.opset_import if o.domain in _STANDARD_DOMAINS), 0)
    if unknown := {_operator_name(node) for node in graph.node} - OPERATORS.keys():
        raise ModelError(f"these ONNX operators are not supported: {', '.join(sorted(unknown))}")
    if opset < _OLDEST_OPSET:
        raise ModelError(f"ONNX opset {opset} is not supported")

    builder = Builder()
    values: dict[str, Value] = {proto.name: read_tensor(proto) for proto in graph.initializer}
    for index, info in enumerate(graph.input):
        if info.name not in values:
            read_dtype(info.type.tensor_type.elem_type)  # This refuses strings and sequences.
            values[info.name] = builder.graph.placeholder(f"input_{index}")

    def read(name: str) -> Value:
        if name not in values:
            source = next((n.op_type for n in graph.node if name in n.output), "the graph")
            raise ModelError(f"the value {name!r} of {source} is not supported")
        return values[name]

    for node in _in_order(graph):
        try:
            inputs = [read(name) if name else None for name in node.input]
            operation = Operation(node, inputs, opset, builder)
            result = OPERATORS[node.op_type](operation)
            if operation.unread:
                raise ModelError(f"the attribute {min(operation.unread)} is not supported")
        except (ModelError, RuntimeError, LookupError, TypeError, ValueError) as error:
            # Torch raises the others when it evaluates constants that it cannot handle.
            raise ModelError(f"ONNX {node.op_type} node {node.name!r}: {error}") from error
        # An optional output, such as Dropout's mask, is left out, and refused only if it is read.
        results = result if isinstance(result, list) else [result]
        values.update(zip(node.output, results, strict=False))
    return builder.finish([read(info.name) for info in graph.output])


def _in_order(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield each node after those that it reads. Converters to float16 append their casts last."""
    pending = dict(enumerate(graph.node))
    producers = {name: number for number, node in pending.items() for name in node.output if name}

    def visit(number: int | None) -> Iterator[onnx.NodeProto]:
        if number in pending:
            node = pending.pop(number)
            for name in node.input:
                yield from visit(producers.get(name))
            yield node

    for number in list(pending):
        yield from visit(number)


def _operator_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
