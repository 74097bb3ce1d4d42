"""Programs saved by `torch.export`."""

import functools
import io
from collections import OrderedDict
from pathlib import Path

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule
from torch.fx.graph import CodeGen

from leafpool_search import Game
from leafpool_server.models.base import ModelError
from leafpool_server.models.network import Network, check_inputs
from leafpool_server.models.pt2 import sanitized
from leafpool_server.models.torch_graphs import nested_graphs
from leafpool_server.models.torch_network import TorchNetwork


def read_network(path: Path, game: Game) -> Network:
    archive = sanitized(path.read_bytes())
    program = torch.export.load(io.BytesIO(archive))
    inputs = _example_inputs(program)
    check_inputs(game, [[_fixed(size) for size in tensor.shape] for tensor in inputs])
    if program.call_spec.out_spec.type in (dict, OrderedDict):
        raise ModelError("the outputs must be (logits, value) in a tuple, and not in a dictionary")
    _require_inference_mode(program)
    count, limit = len(game.layout.tensors), _batch_limit(program, inputs[0])
    remake = functools.partial(_load_graph, archive, count)
    return TorchNetwork(game, _graph(program, count), remake, "exported program", limit)


def _load_graph(archive: bytes, input_count: int) -> GraphModule:
    return _graph(torch.export.load(io.BytesIO(archive)), input_count)


def _graph(program: ExportedProgram, input_count: int) -> GraphModule:
    module = program.module(check_guards=False)
    module.graph.set_codegen(CodeGen())  # plain tensors in and out, with no trees to flatten
    # A program that leaves out the mover is given it all the same, and does not read it.
    if len(inputs := module.graph.find_nodes(op="placeholder")) < input_count:
        with module.graph.inserting_after(inputs[-1]):
            module.graph.placeholder("leafpool_mover")
    # Before each cast, a program asserts the type and device that were traced. Both may change.
    assertion = torch.ops.aten._assert_tensor_metadata.default
    for each in nested_graphs(module):
        for node in each.graph.find_nodes(op="call_function", target=assertion):
            each.graph.erase_node(node)
        each.recompile()
    return module


def _example_inputs(program: ExportedProgram) -> list[torch.Tensor]:
    """Return tensors with no data, whose dynamic sizes are symbols."""
    names = program.graph_signature.user_inputs
    inputs = [node.meta["val"] for node in program.graph.nodes if node.name in names]
    if len(inputs) != len(names) or any(tensor.dtype != torch.float32 for tensor in inputs):
        raise ModelError("every input must be a float32 tensor")
    return inputs


def _fixed(size: int | torch.SymInt) -> int | None:
    return size if isinstance(size, int) else None


def _batch_limit(program: ExportedProgram, example: torch.Tensor) -> int | None:
    """Return the `max` that the batch axis was exported with, if any."""
    uppers = {str(symbol): bounds.upper for symbol, bounds in program.range_constraints.items()}
    upper = uppers[str(example.shape[0])]
    return int(upper) if upper.is_Integer else None


def _require_inference_mode(program: ExportedProgram) -> None:
    """In training mode, one request's positions would change the answers to another's."""
    nodes = (node for each in nested_graphs(program.graph_module) for node in each.graph.nodes)
    for node in nodes:
        if schema := getattr(node.target, "_schema", None):
            for parameter, value in zip(schema.arguments, node.args, strict=False):
                if parameter.name in ("train", "training") and value is True:
                    raise ModelError(f"{schema.name} is in training mode; export after `eval()`")
