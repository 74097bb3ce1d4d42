"""Rewrites an ONNX graph's 3x3 convolutions with Winograd's algorithm F(3x3, 3x3).

A 3x3 tile of the output then takes 25 products for each pair of channels, and not 81 (Lavin and
Gray, "Fast Algorithms for Convolutional Neural Networks"). A board is so small that cutting an axis
into padded tiles and transforming them is one constant matrix. With the planes laid out as
`[height, width, batch, channels]`, every step is then a matrix product that ONNX Runtime has.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, helper, numpy_helper

from leafpool_server.models.base import ModelError

TILE = 3  # the side of an output tile, and of the kernel
POINTS = (0, 1, -1, 2)  # with infinity, where the polynomials are evaluated
SIDE = len(POINTS) + 1  # of an input tile
PLAIN = {"pads": [1, 1, 1, 1], "strides": [1, 1], "dilations": [1, 1], "group": 1}
MIN_CHANNELS = 16  # with fewer, the transforms cost more than they save


def _evaluation(coefficients: int) -> NDArray[Any]:
    """Return the matrix that evaluates a polynomial at the points."""
    finite = np.vander(POINTS, coefficients, increasing=True)
    return np.vstack([finite, np.eye(coefficients)[-1]])


INPUT_TRANSFORM = np.linalg.inv(_evaluation(SIDE)).T
KERNEL_TRANSFORM = np.kron(_evaluation(TILE), _evaluation(TILE))  # both axes at once
OUTPUT_TRANSFORM = KERNEL_TRANSFORM.T


def with_winograd(model: ModelProto) -> bytes:
    """Rewrite a `simplified` model, or raise `ModelError` if it would be no different."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    weights = {weight.name: weight for weight in graph.initializer}
    boards = {
        tensor.name: [axis.dim_value for axis in tensor.type.tensor_type.shape.dim[2:]]
        for tensor in (*graph.input, *graph.value_info)
    }
    nodes: list[NodeProto] = []
    for node in graph.node:
        if _fits(node, weights) and all(board := boards.get(node.input[0]) or [0]):
            kernel, *bias = (numpy_helper.to_array(weights[name]) for name in node.input[1:])
            nodes += _convolution(_Chain(graph, node), board, kernel, bias)
        else:
            nodes.append(node)
    if len(nodes) == len(graph.node):
        raise ModelError("there is no 3x3 convolution to rewrite")
    del graph.node[:]
    graph.node.extend(nodes)
    replaced = weights.keys() - {name for node in nodes for name in node.input}
    for number in reversed(range(len(weights))):
        if graph.initializer[number].name in replaced:
            del graph.initializer[number]
    rewritten: bytes = model.SerializeToString()
    return rewritten


def _fits(node: NodeProto, weights: dict[str, onnx.TensorProto]) -> bool:
    if node.op_type != "Conv" or not all(name in weights for name in node.input[1:]):
        return False
    given = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    attributes, kernel = PLAIN | {"pads": None} | given, weights[node.input[1]]
    return (
        all(attributes[name] == value for name, value in PLAIN.items())
        and kernel.data_type == onnx.TensorProto.FLOAT
        and kernel.dims[2:] == [TILE, TILE]
        and min(kernel.dims[:2]) >= MIN_CHANNELS
    )


class _Chain:
    """The nodes that replace one, each of which reads the output of the last."""

    def __init__(self, graph: onnx.GraphProto, replaced: NodeProto) -> None:
        self._graph, self._last, self._end = graph, replaced.input[0], replaced.output[0]
        self._nodes: list[NodeProto] = []

    def apply(self, operator: str, *constants: NDArray[Any], **attributes: Any) -> None:
        self._append(operator, [self._last, *map(self._constant, constants)], attributes)

    def reshape(self, *shape: int) -> None:
        self.apply("Reshape", np.array(shape, np.int64))

    def transform(self, matrix: NDArray[Any]) -> None:
        """Multiply the last axis but one by `matrix`."""
        self._append("MatMul", [self._constant(matrix.astype(np.float32)), self._last], {})

    def finish(self) -> list[NodeProto]:
        self._nodes[-1].output[0] = self._end
        return self._nodes

    def _append(self, operator: str, inputs: list[str], attributes: dict[str, Any]) -> None:
        self._last = f"{self._end}/winograd/{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [self._last], **attributes))

    def _constant(self, value: NDArray[Any]) -> str:
        name = f"{self._end}/winograd/constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name


def _convolution(
    chain: _Chain, board: Sequence[int], kernel: NDArray[Any], bias: list[NDArray[Any]]
) -> list[NodeProto]:
    """ONNX Runtime cancels the last `Transpose` of one convolution with the first of the next."""
    (height, width), (outputs, inputs) = board, kernel.shape[:2]
    down, across = (math.ceil(length / TILE) for length in board)
    products = KERNEL_TRANSFORM.astype(np.float32) @ kernel.transpose(2, 3, 1, 0).reshape(9, -1)

    chain.apply("Transpose", perm=[2, 3, 0, 1])
    chain.reshape(height, -1)
    chain.transform(_tiling(height))
    chain.reshape(SIDE * down, width, -1)
    chain.transform(_tiling(width))
    chain.reshape(SIDE, down, SIDE, -1)
    chain.apply("Transpose", perm=[0, 2, 1, 3])

    chain.reshape(SIDE**2, -1, inputs)  # [points, tiles * batch, channels]
    chain.apply("MatMul", products.reshape(SIDE**2, inputs, outputs))

    chain.reshape(SIDE**2, -1)
    chain.transform(OUTPUT_TRANSFORM)
    chain.reshape(TILE, TILE, down, across, -1)
    chain.apply("Transpose", perm=[2, 0, 3, 1, 4])
    chain.reshape(TILE * down, TILE * across, -1, outputs)
    if height % TILE or width % TILE:
        chain.apply("Slice", np.zeros(2, np.int64), np.array(board, np.int64))
    if bias:
        chain.apply("Add", *bias)
    chain.apply("Transpose", perm=[2, 3, 0, 1])
    return chain.finish()


def _tiling(length: int) -> NDArray[Any]:
    """Return the matrix `[points * tiles, length]` that pads, tiles and transforms an axis."""
    tiles = math.ceil(length / TILE)
    matrix = np.zeros((SIDE, tiles, TILE * tiles + 2))
    for tile in range(tiles):
        matrix[:, tile, TILE * tile : TILE * tile + SIDE] = INPUT_TRANSFORM
    return matrix[:, :, 1 : length + 1].reshape(-1, length)
