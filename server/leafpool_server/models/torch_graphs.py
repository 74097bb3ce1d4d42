"""Reading and editing the `torch.fx` graphs of networks.

A graph may call torch's functions, tensors' methods or ATen's operators. Those of one name take
the same positional arguments, so nodes are told apart by name alone.
"""

import copy
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeGuard

import torch
from torch.fx import GraphModule, Node


class Convolution(NamedTuple):
    """The arguments of a `conv2d` node."""

    input: Node
    weight: Node
    bias: Node | None = None
    stride: Sequence[int] = (1, 1)
    padding: Sequence[int] | str = (0, 0)
    dilation: Sequence[int] = (1, 1)
    groups: int = 1


def operator_name(node: object) -> str:
    """Name what a node calls, such as "relu" for `torch.relu`, `x.relu_()` and `aten.relu`."""
    return _full_name(node).rstrip("_")


def works_in_place(node: Node) -> bool:
    return _full_name(node).endswith("_") or bool(node.kwargs.get("inplace"))


def _full_name(node: object) -> str:
    if not (isinstance(node, Node) and node.op in ("call_function", "call_method")):
        return ""
    target = getattr(node.target, "overloadpacket", node.target)
    return target if isinstance(target, str) else getattr(target, "__name__", "")


def is_weight(node: object) -> TypeGuard[Node]:
    return isinstance(node, Node) and node.op == "get_attr"


def convolution(node: object) -> Convolution | None:
    """Return the arguments of `node` if it is a convolution with constant weights."""
    if not isinstance(node, Node) or operator_name(node) != "conv2d":
        return None
    arguments: Any = node.args
    conv = Convolution(*arguments, **node.kwargs)  # type: ignore[arg-type]
    return conv if is_weight(conv.weight) and (conv.bias is None or is_weight(conv.bias)) else None


def addends(node: object) -> tuple[Node, Node] | None:
    """Return both operands of `node` if it is a plain sum of two nodes."""
    if isinstance(node, Node) and operator_name(node) == "add" and not node.kwargs:
        match node.args:
            case (Node() as first, Node() as second) if first is not second:
                return first, second
    return None


def value_of(module: GraphModule, weight: Node) -> Any:
    return operator.attrgetter(str(weight.target))(module)


def new_weight(module: GraphModule, user: Node, value: torch.Tensor) -> Node:
    """Add a weight for `user`. Weights are never changed, since nodes and copies share them."""
    with module.graph.inserting_before(user):
        node = module.graph.create_node("get_attr", "weight", name=f"{user.name}_weight")
    node.target = f"new_{node.name}"
    module.register_buffer(node.target, value)
    return node


def rebuilt(module: GraphModule) -> GraphModule:
    """Return a copy with no hooks, whose buffers are the weights that the graph uses."""
    graph, attributes = copy.deepcopy(module.graph), {}
    for node in graph.find_nodes(op="get_attr"):
        if not node.users:
            graph.erase_node(node)
        elif isinstance(value := value_of(module, node), torch.Tensor):
            attributes[node.target] = value.detach()
        else:
            attributes[node.target] = copy.deepcopy(value)
    return GraphModule(attributes, graph)


def nested_graphs(module: GraphModule) -> Iterator[GraphModule]:
    """Yield `module`, and the graph of each `no_grad` block, `autocast` block and `cond` branch."""
    return (each for each in module.modules() if isinstance(each, GraphModule))
