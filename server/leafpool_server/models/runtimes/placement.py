"""Readies a torch graph for its device and precision."""

from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate

from leafpool_server.models.base import ModelError
from leafpool_server.models.torch_graphs import (
    is_weight,
    nested_graphs,
    new_weight,
    operator_name,
    rebuilt,
    value_of,
    works_in_place,
)

PRODUCTS = {"conv2d", "linear", "matmul"}


def placed(module: GraphModule, device: torch.device, dtype: torch.dtype) -> GraphModule:
    """Return `module` on `device`, to be run under autocast unless `dtype` is float32."""
    for graph in nested_graphs(module):
        _retarget(graph, device)
    if dtype != torch.float32:
        _lower_weights(module, dtype)
    if not may_rearrange(module):
        _keep_inputs_contiguous(module)
        return rebuilt(module).to(device)
    for graph in nested_graphs(module):
        # A `view` that was valid when it was traced may not be in channels-last memory.
        for node in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default):
            node.target = torch.ops.aten.reshape.default
        graph.recompile()
    module = rebuilt(module).to(device)
    for weight in module.buffers():
        if weight.dim() == 4:
            weight.data = weight.contiguous(memory_format=torch.channels_last)
    return module


def may_rearrange(module: GraphModule) -> bool:
    """Say whether the results are the same wherever tensors lie in memory.

    They are not in a program that writes to a tensor through a view, or while it has one.
    """
    nodes = [node for graph in nested_graphs(module) for node in graph.graph.nodes]
    written = [node.args[0] for node in nodes if works_in_place(node)]
    return not (
        any(_is_view(each) for tensor in written for each in (tensor, *tensor.users))
        or any(tensor.op == "placeholder" for tensor in written)
        or any(operator_name(node) == "as_strided" for node in nodes)
    )


def _is_view(node: Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    returns = schema.returns if schema else ()
    return any(each.alias_info and not each.alias_info.is_write for each in returns)


def _keep_inputs_contiguous(module: GraphModule) -> None:
    inputs = module.graph.find_nodes(op="placeholder")
    for node in inputs:
        users = list(node.users)
        with module.graph.inserting_after(inputs[-1]):
            contiguous = module.graph.call_method("contiguous", (node,))
        for user in users:
            user.replace_input_with(node, contiguous)


def _retarget(module: GraphModule, device: torch.device) -> None:
    """Replace the device that a graph names for its own tensors and its autocast blocks."""

    def moved(argument: Any) -> Any:
        return device if isinstance(argument, torch.device) else argument

    for node in module.graph.nodes:
        node.args, node.kwargs = map_aggregate((node.args, node.kwargs), moved)
        if operator_name(node) == "wrap_with_autocast":
            node.update_arg(0, device.type)
    module.recompile()


def _lower_weights(module: GraphModule, dtype: torch.dtype) -> None:
    """Cast, once, the weights that autocast would cast on every call."""
    for node in list(module.graph.nodes):
        if operator_name(node) in PRODUCTS:
            for weight in filter(is_weight, node.all_input_nodes):
                value = value_of(module, weight)
                if value.dtype == torch.float32:
                    lowered = value.to(dtype)
                    if (lowered.isinf() & value.isfinite()).any():
                        cause = f"the weight {weight.target} is too large for {dtype}"
                        raise ModelError(f"precision: {cause}")
                    node.replace_input_with(weight, new_weight(module, node, lowered))
