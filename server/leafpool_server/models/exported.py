"""Programs saved by `torch.export`."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import torch
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass
from torch.fx import GraphModule

from leafpool_search import Game
from leafpool_server.models.base import ModelError
from leafpool_server.models.devices import choose_convolutions, choose_device, choose_dtype
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.network import Network, check_inputs


def read_network(path: Path, game: Game, hardware: Hardware) -> Network:
    device = choose_device(hardware)
    dtype = choose_dtype(hardware, device)
    if not _is_whole_archive(path):
        raise ModelError("not a whole archive from torch.export.save")
    program = torch.export.load(path)
    inputs = _example_inputs(program)
    check_inputs(game, [[_fixed(size) for size in tensor.shape] for tensor in inputs])
    _require_inference_mode(program)

    lowered = dtype != torch.float32
    if lowered:
        _drop_dtype_assertions(program)
    module = move_to_device_pass(program, device).module()
    weight_dtype = next((weight.dtype for weight in module.parameters()), dtype)
    choose_convolutions(device, dtype if lowered else weight_dtype)

    def forward(*inputs: torch.Tensor) -> list[torch.Tensor]:
        # Autocast, since a graph names the types of its own constants and casts. The inputs are
        # contiguous, since the graph may `view` them as it could when it was traced.
        with torch.autocast(device.type, dtype if lowered else None, enabled=lowered):
            outputs: list[torch.Tensor] = module(*(tensor.contiguous() for tensor in inputs))
        return outputs

    return Network(
        forward=forward,
        summary=f"exported program in {dtype if lowered else 'its own precision'}",
        device=device,
        batch_limit=_batch_limit(program, inputs[0]),
    )


def _is_whole_archive(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/archive_format") for name in archive.namelist())


def _example_inputs(program: ExportedProgram) -> list[torch.Tensor]:
    """Tensors with no data, whose dynamic sizes are symbols."""
    names = program.graph_signature.user_inputs
    inputs = [node.meta["val"] for node in program.graph.nodes if node.name in names]
    if len(inputs) != len(names) or any(tensor.dtype != torch.float32 for tensor in inputs):
        raise ModelError("every input must be a float32 tensor")
    return inputs


def _fixed(size: int | torch.SymInt) -> int | None:
    return size if isinstance(size, int) else None


def _batch_limit(program: ExportedProgram, example: torch.Tensor) -> int | None:
    """The `max` that the batch axis was exported with, if any."""
    uppers = {str(symbol): bounds.upper for symbol, bounds in program.range_constraints.items()}
    upper = uppers[str(example.shape[0])]
    return int(upper) if upper.is_Integer else None


def _graph_modules(program: ExportedProgram) -> Iterator[GraphModule]:
    """A block under `no_grad` or `autocast`, and each branch of a `cond`, is a graph apart."""
    return (each for each in program.graph_module.modules() if isinstance(each, GraphModule))


def _require_inference_mode(program: ExportedProgram) -> None:
    """In training mode, one request's positions would change the answers to another's."""
    nodes = (node for module in _graph_modules(program) for node in module.graph.nodes)
    for node in nodes:
        if schema := getattr(node.target, "_schema", None):
            for parameter, value in zip(schema.arguments, node.args, strict=False):
                if parameter.name in ("train", "training") and value is True:
                    raise ModelError(f"{schema.name} is in training mode; export after `eval()`")


def _drop_dtype_assertions(program: ExportedProgram) -> None:
    """Before each cast, a graph asserts the type that was traced, which autocast changes."""
    assertion = torch.ops.aten._assert_tensor_metadata.default
    for module in _graph_modules(program):
        for node in module.graph.find_nodes(op="call_function", target=assertion):
            module.graph.erase_node(node)
        module.recompile()
