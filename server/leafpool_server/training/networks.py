"""A user's own torch module: made from its name, checked against the game, and saved to serve."""

import copy
import importlib
import inspect
import io
import os
import pkgutil
import sys
import textwrap
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from leafpool_client.selfplay.files import atomic_write
from leafpool_search import Game
from leafpool_search.games import is_class_name
from leafpool_server.models import ModelError
from leafpool_server.models.checkpoint import save_checkpoint
from leafpool_server.models.loading import read_network
from leafpool_server.models.network import check_outputs
from leafpool_server.models.pt2 import sanitized
from leafpool_server.models.torch_network import EXAMPLE_ROWS
from leafpool_server.models.trainable import Trainable
from leafpool_server.training.settings import TrainingError

CHECKPOINT, PROGRAM = ".safetensors", ".pt2"
MAX_CAUSE_LENGTH = 300  # Torch lists every weight that does not fit.


def make_network(name: str, game: Game, seed: int, weights: Path | None = None) -> nn.Module:
    """Return what `module:Class` makes. It is given `game` if it has a parameter of that name."""
    if not is_class_name(name):
        raise TrainingError(f"--network takes module:Class, not {name!r}")
    if (folder := os.getcwd()) not in sys.path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    torch.manual_seed(seed)
    try:
        make = pkgutil.resolve_name(name)
        network = make(game=game) if "game" in inspect.signature(make).parameters else make()
        if not isinstance(network, nn.Module):
            raise TypeError(f"it gives a {type(network).__name__}, and not a torch module")
        with torch.no_grad():  # This also gives lazy layers their weights.
            outputs = network.cpu().eval()(*_blank_inputs(game))
        check_outputs(game, outputs, EXAMPLE_ROWS)
        if _are_probabilities(outputs[0]):
            raise ValueError("its first output is probabilities: return the logits, before softmax")
        if not any(weight.requires_grad for weight in network.parameters()):
            raise TypeError("it has no weights to train")
    except Exception as error:  # A user's code may raise anything.
        raise TrainingError(f"{name}: {type(error).__name__}: {error}") from error
    try:
        if weights:
            network.load_state_dict(_read_weights(weights))
    except Exception as error:  # Torch refuses a damaged file with errors of any class.
        cause = textwrap.shorten(str(error), MAX_CAUSE_LENGTH)
        raise TrainingError(f"{weights} has no weights for {name}: {cause}") from error
    return network


def suffix_of(network: nn.Module) -> str:
    return CHECKPOINT if isinstance(network, Trainable) else PROGRAM


def save_network(network: nn.Module, game: Game, path: Path) -> None:
    """Write a file that a server can load, and leave `network` as it is."""
    if isinstance(network, Trainable):
        save_checkpoint(network, path)
        return
    frozen, inputs = copy.deepcopy(network).cpu().eval(), _blank_inputs(game)
    axes = torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for tensor in inputs:
        axes[tensor] = {0: torch.export.Dim.DYNAMIC}
    try:
        program = torch.export.export(frozen, inputs, dynamic_shapes=axes)  # type: ignore[arg-type]
    except Exception as error:  # Torch refuses with errors of any class.
        cause = str(error).strip().partition("\n")[0]
        raise TrainingError(f"torch cannot export this network: {cause}") from error
    with atomic_write(path) as file:
        torch.export.save(program, buffer := io.BytesIO())
        file.write(buffer.getvalue())


def require_servable(path: Path, game: Game) -> None:
    """Say at once why a server would refuse this file, which it would only write to its log."""
    try:
        with torch.no_grad():
            outputs = read_network(path, game).to_torch()(*_blank_inputs(game))
        check_outputs(game, outputs, EXAMPLE_ROWS)
        if not all(output.isfinite().all() for output in outputs):
            raise ModelError("its outputs are not finite")
    except ModelError as error:
        raise TrainingError(f"this network cannot be served: {error}") from error


def _are_probabilities(rows: torch.Tensor) -> bool:
    return bool(rows.min() >= 0) and torch.allclose(rows.float().sum(1), torch.ones(len(rows)))


def _blank_inputs(game: Game) -> tuple[torch.Tensor, ...]:
    return tuple(torch.zeros(EXAMPLE_ROWS, *tensor.shape) for tensor in game.layout.tensors)


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    if path.suffix == PROGRAM:
        return dict(torch.export.load(io.BytesIO(sanitized(path.read_bytes()))).state_dict)
    if path.suffix == CHECKPOINT:
        return safetensors.torch.load(path.read_bytes())
    return dict(torch.load(path, map_location="cpu", weights_only=True))
