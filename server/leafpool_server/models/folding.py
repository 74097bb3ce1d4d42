"""Merges batch normalization into the convolutions before it."""

from typing import Any

import torch
from torch.fx import GraphModule, Node

from leafpool_server.models.torch_graphs import (
    Convolution,
    addends,
    convolution,
    is_weight,
    new_weight,
    operator_name,
    rebuilt,
    value_of,
)


def folded(module: GraphModule) -> GraphModule:
    """Return a copy without the normalizations that follow a convolution, or a sum of them."""
    module = rebuilt(module)
    for node in list(module.graph.nodes):
        if operator_name(node) == "batch_norm":
            source, *statistics, _training, _momentum, epsilon, _cudnn = node.args
            constant = all(each is None or is_weight(each) for each in statistics)
            if constant and (terms := _summed_convolutions(source)):
                values = [each and value_of(module, each).double() for each in statistics]
                _fold(module, terms, *values, epsilon=epsilon)
                node.replace_all_uses_with(source)
                module.graph.erase_node(node)
    return rebuilt(module)


def _summed_convolutions(node: Node) -> dict[Node, Convolution]:
    """Return the convolutions whose sum is `node`, or none if anything else reads a part of it."""
    if len(node.users) > 1:
        return {}
    if conv := convolution(node):
        return {node: conv}
    first, second = map(_summed_convolutions, pair) if (pair := addends(node)) else ({}, {})
    return first and second and first | second


def _fold(
    module: GraphModule, terms: dict[Node, Convolution], *statistics: Any, epsilon: float
) -> None:
    """Scale every term, and give the last one the bias of them all."""
    gain, shift, mean, variance = statistics
    scale = (1 if gain is None else gain) * torch.rsqrt(variance + epsilon)
    biases = [value_of(module, conv.bias) for conv in terms.values() if conv.bias]
    bias = (sum(biases) - mean) * scale + (0 if shift is None else shift)
    *_, last = terms
    for node, conv in terms.items():
        weight = value_of(module, conv.weight)
        scaled = (weight * scale.view(-1, 1, 1, 1)).to(weight.dtype)
        node.kwargs = {}
        node.args = tuple(
            conv._replace(
                weight=new_weight(module, node, scaled),
                bias=new_weight(module, node, bias.to(weight.dtype)) if node is last else None,
            )
        )
