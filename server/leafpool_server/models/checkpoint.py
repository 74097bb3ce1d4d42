"""Leafpool's own format: a built-in network in a safetensors file."""

import dataclasses
import functools
import json
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from leafpool_search import Game
from leafpool_server.models import checksum
from leafpool_server.models.architecture import Architecture
from leafpool_server.models.base import ModelError
from leafpool_server.models.mover_weights import with_mover_weights
from leafpool_server.models.network import Network
from leafpool_server.models.torch_network import TorchNetwork
from leafpool_server.models.trainable import Trainable, build, trace

FORMAT = "leafpool-checkpoint"
FORMAT_VERSION = "1"


def save_checkpoint(network: Trainable, path: str | Path) -> None:
    """Write `network` to `path`, which never holds half a file."""
    from leafpool_client.selfplay.files import atomic_write  # pyarrow is slow to import.

    metadata = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "game": network.game_name,
        "architecture": json.dumps(dataclasses.asdict(network.architecture)),
    }
    weights = {name: weight.contiguous() for name, weight in network.state_dict().items()}
    with atomic_write(Path(path)) as file:
        file.write(checksum.with_checksum(safetensors.torch.save(weights, metadata)))


def load_checkpoint(path: str | Path, game: Game) -> Trainable:
    """The network in `path`, on the CPU and ready for more training."""
    # It is read and not mapped, since a mapped file that is cut short kills the process.
    file = Path(path).read_bytes()
    try:
        weights = safetensors.torch.load(file)
    except safetensors.SafetensorError as error:
        raise ModelError(f"not a whole safetensors file: {error}") from error
    architecture = _architecture(checksum.metadata(file), game)
    for name, weight in weights.items():
        if not weight.isfinite().all():
            raise ModelError(f"the weight {name} is not finite")
    checksum.verify(file)
    # On the meta device nothing is allocated for sizes that the weights may not bear out.
    with torch.device("meta"):
        network = build(game, architecture)
    try:
        network.load_state_dict(with_mover_weights(game, network, weights), assign=True)
    except RuntimeError as error:
        shapes = [tensor.shape for tensor in game.layout.tensors]
        needs = f"with the inputs {shapes} and {game.logit_count} logits"
        raise ModelError(f"the weights do not fit a {architecture} {needs}: {error}") from error
    return network.float()


def read_network(path: Path, game: Game) -> Network:
    network = load_checkpoint(path, game)
    graph = functools.partial(trace, network, len(game.layout.tensors))
    return TorchNetwork(game, graph(), graph, str(network.architecture))


def _architecture(metadata: dict[str, str], game: Game) -> Architecture:
    if metadata.get("format") != FORMAT:
        raise ModelError("not a Leafpool checkpoint; export other networks as .pt2 or .onnx")
    if (version := metadata.get("format_version")) != FORMAT_VERSION:
        raise ModelError(f"format version {version}, but this Leafpool reads {FORMAT_VERSION}")
    if (trained_for := metadata.get("game")) != game.name:
        raise ModelError(f"a checkpoint for {trained_for}, not for {game.name}")
    try:
        return Architecture(**json.loads(metadata.get("architecture", "")))
    except (TypeError, ValueError) as error:
        raise ModelError(f"architecture: {error}") from error
