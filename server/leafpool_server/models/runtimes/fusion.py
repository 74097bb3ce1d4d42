"""Fuses each convolution with its bias, its residual connection and its activation, for CUDA.

Apart, each of those is a pass over the GPU's memory, and together they take nearly as long as the
convolution. cuDNN has them all in one kernel for ReLU. For other activations `torch.compile` makes
one kernel of all that follows the convolution.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.nn import functional

from leafpool_server.models.torch_graphs import (
    Convolution,
    addends,
    convolution,
    new_weight,
    operator_name,
    rebuilt,
    value_of,
    works_in_place,
)

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "silu": functional.silu,
    "mish": functional.mish,
    "gelu": functional.gelu,
}
ALIGNMENT = 8  # tensor cores take channels in groups of this many
ONES = (1, 1)


class _Layer(NamedTuple):
    """`activation(conv + residual)`, whose nodes nothing else reads."""

    nodes: list[Node]  # from the convolution to the activation
    conv: Convolution
    residual: Node | None


def fused(module: GraphModule, *, compile_activations: bool) -> GraphModule:
    """Return a copy of a `placed` module that `may_rearrange`."""
    module = rebuilt(module)
    _name_swishes(module)
    for node in list(module.graph.nodes):
        if conv := convolution(node):
            _pad_channels(module, node, conv)
    for node in list(module.graph.nodes):
        name = operator_name(node)
        wanted = name == "relu" or (compile_activations and name in ACTIVATIONS)
        if wanted and (layer := _layer_ending_in(module, node)):
            _fuse(module, layer, name)
    return rebuilt(module)


def _name_swishes(module: GraphModule) -> None:
    """Replace `x * sigmoid(x)`, which is how ONNX spells SiLU."""
    for gate in list(module.graph.nodes):
        if operator_name(gate) == "sigmoid" and len(gate.users) == 1 and not works_in_place(gate):
            (product,), source = gate.users, gate.args[0]
            is_product = operator_name(product) == "mul" and not works_in_place(product)
            if is_product and product.prev is gate and set(product.args) == {source, gate}:
                product.op, product.target = "call_function", functional.silu
                product.args = (source,)
                module.graph.erase_node(gate)


def _pad_channels(module: GraphModule, node: Node, conv: Convolution) -> None:
    """Give a stem zero channels up to the alignment, and spare it the `cat` of its inputs."""
    weight = value_of(module, conv.weight)
    if conv.groups > 1 or not (missing := -weight.shape[1] % ALIGNMENT):
        return
    source = conv.input
    joined = operator_name(source) == "cat" and source.args[1:] == (1,) and len(source.users) == 1
    with module.graph.inserting_before(source if joined else node):
        parts = source.args[0] if joined else [source]
        planes = module.graph.call_function(padded_planes, (parts, missing, weight.dtype))
    padded = padded_planes([weight], missing, weight.dtype)
    node.kwargs = {}
    node.args = tuple(conv._replace(input=planes, weight=new_weight(module, node, padded)))
    if joined:
        module.graph.erase_node(source)


def _layer_ending_in(module: GraphModule, activation: Node) -> _Layer | None:
    source: Any = activation.args[0]
    if len(activation.args) > 1 or activation.kwargs.keys() - {"inplace"} or len(source.users) > 1:
        return None
    choices: list[tuple[list[Node], Node | None]] = [([source, activation], None)]
    if pair := addends(source):
        # A sum in place must not lose its effect on a residual that is read again.
        orders = [pair] if works_in_place(source) else [pair[::-1], pair]
        choices = [([first, source, activation], second) for first, second in orders]
    for nodes, residual in choices:
        conv = convolution(nodes[0])
        if conv and len(nodes[0].users) == 1 and _fits(module, conv) and _may_be_delayed(nodes):
            return _Layer(nodes, conv, residual)
    return None


def _fits(module: GraphModule, conv: Convolution) -> bool:
    """Say whether `conv` is a plain one that keeps the board's size, with aligned outputs."""
    outputs, _, *kernel = value_of(module, conv.weight).shape
    padding = conv.padding == "same" or list(conv.padding) == [size // 2 for size in kernel]
    plain = tuple(conv.stride) == tuple(conv.dilation) == ONES and conv.groups == 1
    return padding and plain and all(size % 2 for size in kernel) and outputs % ALIGNMENT == 0


def _may_be_delayed(nodes: list[Node]) -> bool:
    """A fused layer runs at its activation, so nothing before that may overwrite its inputs."""
    node = nodes[0]
    while (node := node.next) is not nodes[-1]:
        if works_in_place(node) and node not in nodes:
            return False
    return True


def _fuse(module: GraphModule, layer: _Layer, activation: str) -> None:
    conv, last = layer.conv, layer.nodes[-1]
    with module.graph.inserting_before(last):
        arguments = (conv.input, conv.weight, conv.bias, layer.residual, activation)
        last.replace_all_uses_with(module.graph.call_function(fused_layer, arguments))
    for node in reversed(layer.nodes):
        module.graph.erase_node(node)


def padded_planes(parts: Sequence[Tensor], zeros: int, dtype: torch.dtype) -> Tensor:
    """Join, pad, cast and lay out planes as channels-last, with one copy of each part."""
    counts = [part.shape[1] for part in parts]
    batch, _, *board = parts[0].shape
    planes = parts[0].new_empty((batch, *board, sum(counts) + zeros), dtype=dtype).movedim(3, 1)
    *places, padding = torch.split(planes, [*counts, zeros], 1)
    for place, part in zip(places, parts, strict=True):
        place.copy_(part)
    padding.zero_()
    return planes


def fused_layer(
    planes: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, activation: str
) -> Tensor:
    """Compute `activation(conv2d(planes, weight, bias) + residual)`, keeping the board's size."""

    def conformed(tensor: Tensor) -> Tensor:
        return tensor.to(weight.dtype).contiguous(memory_format=torch.channels_last)

    planes, padding = conformed(planes), [size // 2 for size in weight.shape[2:]]
    if residual is not None:
        residual = conformed(residual.expand(len(planes), len(weight), *planes.shape[2:]))
    if planes.is_cuda and activation == "relu":
        if residual is None:
            return torch.cudnn_convolution_relu(planes, weight, bias, ONES, padding, ONES, 1)
        return torch.cudnn_convolution_add_relu(
            planes, weight, residual, 1, bias, ONES, padding, ONES, 1
        )
    planes = conformed(functional.conv2d(planes, weight, None, ONES, padding))
    # As [squares, channels], one compiled kernel serves every batch size.
    rows = [each.movedim(1, 3).flatten(0, 2) for each in (planes, residual) if each is not None]
    finish = _compiled_finish() if planes.is_cuda else _finish
    finished: Tensor = finish(activation, *rows, *([] if bias is None else [bias]))
    return finished.view(len(planes), *planes.shape[2:], -1).movedim(3, 1)


def _finish(activation: str, first: Tensor, *others: Tensor) -> Tensor:
    return ACTIVATIONS[activation](sum(others, first))


@functools.cache
def _compiled_finish() -> Callable[..., Tensor]:
    # With more threads, the compiler would keep a pool of processes.
    compiled = torch.compile(_finish, options={"compile_threads": 1})

    def finish(activation: str, *terms: Tensor) -> Tensor:
        for term in terms:
            if term.dim() == 2:
                torch._dynamo.maybe_mark_dynamic(term, 0)
        return compiled(activation, *terms)

    return finish
