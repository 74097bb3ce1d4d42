"""What the built-in networks share: how one is made, and how it is readied for serving."""

import copy
import pkgutil

import torch
from torch import nn

from leafpool_search import Game
from leafpool_server.models.architecture import NETWORKS, Architecture, default_architecture
from leafpool_server.models.base import ModelError
from leafpool_server.models.devices import choose_convolutions, choose_device, choose_dtype
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.network import Network


class Trainable(nn.Module):
    """A network from a game's inputs to logits `[B, logit_count]` and values `[B]`."""

    takes_ids = False  # its inputs are whole numbers, which half precision would round

    def __init__(self, game: Game, architecture: Architecture) -> None:
        super().__init__()
        self.game_name = game.name
        self.architecture = architecture

    def fold(self) -> None:
        """Merge the layers that only training needs apart."""


def build(game: Game, architecture: Architecture) -> Trainable:
    """A network with random weights."""
    network: Trainable = pkgutil.resolve_name(NETWORKS[architecture.name])(game, architecture)
    return network


def seeded(game: Game, seed: int = 0, architecture: Architecture | None = None) -> Trainable:
    """An untrained network whose weights depend only on `seed`."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build(game, architecture or default_architecture(game))


def for_inference(network: Trainable, hardware: Hardware) -> Network:
    """A folded copy of `network` on the device."""
    device = choose_device(hardware)
    dtype = choose_dtype(hardware, device)
    choose_convolutions(device, dtype)
    folded = copy.deepcopy(network).eval()
    folded.fold()
    folded.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for name, weight in folded.state_dict().items():
        if not weight.isfinite().all():
            raise ModelError(f"precision: the weight {name} is too large for {dtype}")
    summary = f"{network.architecture} in {dtype}"
    input_dtype = torch.float32 if network.takes_ids else dtype
    return Network(
        forward=folded,
        summary=summary,
        device=device,
        input_dtype=input_dtype,
        use_graphs=device.type == "cuda" and not network.takes_ids,
    )
