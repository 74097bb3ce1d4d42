"""ONNX files, dlshogi's among them."""

from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper
from torch.fx import GraphModule

from leafpool_search import Game
from leafpool_server.models.base import ModelError
from leafpool_server.models.disk_cache import digest
from leafpool_server.models.folding import folded
from leafpool_server.models.network import Network, Shape, check_inputs
from leafpool_server.models.onnx_to_torch import to_torch
from leafpool_server.models.onnx_weights import load_with_weights

DLSHOGI_INPUTS = ["input1", "input2"]
DLSHOGI_OUTPUTS = ["output_policy", "output_value"]
DLSHOGI_ENTERING_KING_PLANES = 119  # in `input2`
REDUCED_TYPES = {TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.INT8, TensorProto.UINT8}
UNREAD_INPUT = "leafpool/mover"
IR_WITH_CONSTANT_WEIGHTS = 4  # before it, each weight had to be an input too


class OnnxNetwork(Network):
    is_onnx = True

    def __init__(self, model: ModelProto, summary: str) -> None:
        self.summary, self._model = summary, model
        graph = model.graph
        self.is_reduced = any(each.data_type in REDUCED_TYPES for each in graph.initializer)
        self.converts_exactly = not self.is_reduced
        parts = (*model.opset_import, *model.functions, *graph.input, *graph.node, *graph.output)
        types = [(each.name, each.data_type, *each.dims) for each in graph.initializer]
        self.structure = digest([*(part.SerializeToString() for part in parts), repr(types)])
        weights = (*graph.initializer, *graph.sparse_initializer)
        self.content = digest([self.structure, *(each.SerializeToString() for each in weights)])

    def to_torch(self) -> GraphModule:
        return folded(to_torch(self._model))

    def to_onnx(self) -> ModelProto:
        return self._model


def read_network(path: Path, game: Game) -> Network:
    model = load_with_weights(path)
    model.ir_version = max(model.ir_version, IR_WITH_CONSTANT_WEIGHTS)
    graph = model.graph
    weights = {weight.name for weight in graph.initializer}
    inputs = {each.name: each for each in graph.input if each.name not in weights}
    outputs = {each.name: each for each in graph.output}
    is_dlshogi = sorted(inputs) == DLSHOGI_INPUTS and set(DLSHOGI_OUTPUTS) <= set(outputs)
    if is_dlshogi:
        inputs = {name: inputs[name] for name in DLSHOGI_INPUTS}
        outputs = {name: outputs[name] for name in DLSHOGI_OUTPUTS}
        if DLSHOGI_ENTERING_KING_PLANES in _shape(inputs["input2"])[1:2]:
            raise ModelError(
                "dlshogi's variant with entering-king (nyugyoku) features, which has "
                f"{DLSHOGI_ENTERING_KING_PLANES} planes in input2, is not supported"
            )
    for name, tensor in (inputs | outputs).items():
        if (kind := tensor.type.tensor_type.elem_type) != TensorProto.FLOAT:
            raise ModelError(f"{name} is {TensorProto.DataType.Name(kind)}, but must be float32")
    check_inputs(game, [_shape(tensor) for tensor in inputs.values()])

    # The game's own shapes replace any that the file leaves open, since rewrites need the board's.
    del graph.input[:], graph.output[:]
    names = [*inputs, UNREAD_INPUT]  # The last stands for the mover, if the file leaves that out.
    for name, given in zip(names, game.layout.tensors, strict=False):
        graph.input.append(_float_tensor(name, ["batch", *given.shape]))
    graph.output.extend(map(_float_tensor, outputs))
    if is_dlshogi:
        _convert_win_probability(graph)
    return OnnxNetwork(model, "dlshogi network" if is_dlshogi else "ONNX network")


def _convert_win_probability(graph: GraphProto) -> None:
    """Replace dlshogi's second output `p` with the value `2p - 1`."""
    p, one, doubled, value = graph.output[1].name, "leafpool/1", "leafpool/2p", "leafpool/value"
    graph.initializer.append(numpy_helper.from_array(np.ones((), np.float32), one))
    graph.node.append(helper.make_node("Add", [p, p], [doubled]))
    graph.node.append(helper.make_node("Sub", [doubled, one], [value]))
    graph.output[1].name = value


def _float_tensor(name: str, shape: list[str | int] | None = None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _shape(tensor: ValueInfoProto) -> Shape:
    axes = tensor.type.tensor_type.shape.dim
    return [axis.dim_value if axis.dim_value > 0 else None for axis in axes]
