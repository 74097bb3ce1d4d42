"""Decides where each value is computed: at conversion, on the host, or on the device.

A CUDA graph cannot capture a copy between the host and the device, so values are of three kinds.
A `Tensor` is a constant, a `Node` is a tensor on the device, and a `Formula` depends on nothing
but constants and shapes. One torch function serves an operator for all three.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_aggregate

from leafpool_server.models.base import ModelError
from leafpool_server.models.onnx_to_torch import functions

# As an operand this becomes a buffer, which has the module's float type and device.
LIKE = torch.empty(0, dtype=torch.float32, device="cpu")
_SHAPE_LENGTH = 8  # A constant with more elements than this is data, and not part of a shape.


@dataclasses.dataclass(frozen=True, eq=False)
class Formula:
    """A call that is put off until its use shows whether the host or the device needs it."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    shapes: frozenset[int]  # the indices of the `_Shape`s that it depends on
    small: bool  # whether it has so few elements that the device can be given them one by one


@dataclasses.dataclass(frozen=True)
class _Numbers:
    """An argument that is the result of a formula, as a Python number or list."""

    formula: Formula


@dataclasses.dataclass(frozen=True)
class _Shape:
    """An argument that is the shape of a tensor on the device."""

    index: int


Value = Tensor | Node | Formula


class Builder:
    """Collects the nodes and the buffers of one module."""

    def __init__(self) -> None:
        self.graph = Graph()
        self._root = torch.nn.Module()
        self._shapes: list[Node] = []
        self._computed: dict[Formula, Node] = {}

    def call(self, function: Callable[..., Any], *args: Any) -> Value:
        """Apply `function` as early as its arguments allow. They may be nested in lists."""
        flat: list[Any] = []
        map_aggregate(args, flat.append)
        if any(isinstance(arg, Node) for arg in flat):
            return self._emit(function, args)
        operands = [arg for arg in flat if isinstance(arg, Formula)]
        numbers = [arg.formula for arg in flat if isinstance(arg, _Numbers)]
        if not operands and not numbers:
            constant: Tensor = function(*args)
            return constant
        small = (
            not numbers  # These may set the result's size, as they do for Expand.
            and all(formula.small for formula in operands)
            and all(arg.numel() <= _SHAPE_LENGTH for arg in flat if isinstance(arg, Tensor))
        )
        shapes = frozenset(index for formula in operands + numbers for index in formula.shapes)
        return Formula(function, args, shapes, small)

    def shape(self, value: Value) -> Value:
        """Return the shape of `value`, which the host knows without asking the device."""
        if isinstance(value, Tensor):
            return functions.shape(value)
        if isinstance(value, Formula):
            return Formula(functions.shape, (value,), value.shapes, small=True)
        index = len(self._shapes)
        self._shapes.append(self.graph.call_method("size", (value,)))
        return Formula(functions.integers, (_Shape(index),), frozenset([index]), small=True)

    def numbers(self, value: Value) -> Any:
        """Return an argument for `call` that passes `value` as a Python number or list."""
        if isinstance(value, Node):
            raise ModelError("a shape, axis or other parameter depends on the input's values")
        return value.tolist() if isinstance(value, Tensor) else _Numbers(value)

    def finish(self, outputs: list[Value]) -> GraphModule:
        """Return the module that computes `outputs`."""
        self.graph.output(tuple(self._argument(output) for output in outputs))
        return GraphModule(self._root, self.graph).eval()

    def _emit(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Node:
        return self.graph.call_function(function, map_aggregate(args, self._argument))

    def _argument(self, arg: Any) -> Any:
        """Return what stands for `arg` in a node, and add the nodes that this takes."""
        if isinstance(arg, Tensor):
            # Each use has its own copy, so that a later pass can rewrite one without the others.
            name = f"constant_{len(self.graph.nodes)}"
            self._root.register_buffer(name, arg.clone(memory_format=torch.contiguous_format))
            return self.graph.get_attr(name)
        if isinstance(arg, _Numbers):
            shapes = tuple(self._shapes[index] for index in sorted(arg.formula.shapes))
            return self.graph.call_function(_host_function(arg.formula), shapes)
        if isinstance(arg, Formula):
            if arg not in self._computed:
                self._computed[arg] = (
                    self._emit(functions.fill, (_Numbers(arg), LIKE))
                    if arg.small
                    else self._emit(arg.function, arg.args)
                )
            return self._computed[arg]
        return arg


def _host_function(formula: Formula) -> Callable[..., Any]:
    """Return a function from the shapes that `formula` depends on to its Python numbers."""

    @functools.lru_cache(maxsize=1024)  # Only the batch size varies between passes.
    def compute(*sizes: torch.Size) -> Any:
        shapes = dict(zip(sorted(formula.shapes), sizes, strict=True))
        results: dict[Formula, Tensor] = {}

        def evaluate(arg: Any) -> Any:
            if isinstance(arg, _Shape):
                return shapes[arg.index]
            if isinstance(arg, _Numbers):
                return evaluate(arg.formula).tolist()
            if isinstance(arg, Formula):
                if arg not in results:
                    results[arg] = arg.function(*map_aggregate(arg.args, evaluate))
                return results[arg]
            return arg

        return evaluate(formula).tolist()

    def shape_arithmetic(*sizes: torch.Size) -> Any:  # A node's target must be a plain function.
        return compute(*sizes)

    return shape_arithmetic
