"""Lookups in embedding tables, and a guard against an id past a table's end on CUDA.

There such an id trips an assertion, after which the device fails every call. A client that retried
would take each server down in turn. With a guard the id gives NaN, which fails only its request.
"""

import torch
from torch import Tensor
from torch.fx import GraphModule

from leafpool_server.models.torch_graphs import is_weight, nested_graphs


def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Do what ONNX's `Gather` does."""
    axis %= x.ndim
    # The indices are flattened because torch would read an index without axes on the host.
    taken = x[(slice(None),) * axis + (indices.reshape(-1),)]
    return taken.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def guard_lookups(module: GraphModule) -> None:
    """Guard what `nn.Embedding` becomes in a program and in an ONNX file."""
    for graph in nested_graphs(module):
        for node in graph.graph.nodes:
            if node.target is torch.ops.aten.embedding.default:
                node.target, node.args, node.kwargs = _embedding, node.args[:2], {}
            elif node.target is gather and not is_weight(node.args[1]):
                node.target = _gather
        graph.recompile()


def _embedding(table: Tensor, ids: Tensor) -> Tensor:
    return _lookup(table, ids, 0, lowest=0)


def _gather(table: Tensor, ids: Tensor, axis: int) -> Tensor:
    return _lookup(table, ids, axis, lowest=-table.shape[axis])  # ONNX counts back from the end.


def _lookup(table: Tensor, ids: Tensor, axis: int, lowest: int) -> Tensor:
    valid = ids.clamp(lowest, table.shape[axis] - 1)
    rows = gather(table, valid, axis)
    if not rows.is_floating_point():
        return rows
    later_axes = (1,) * (table.ndim - axis % table.ndim - 1)
    return rows.masked_fill((valid != ids).reshape(ids.shape + later_axes), torch.nan)
