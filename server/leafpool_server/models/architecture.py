"""The built-in networks, by name and size."""

from dataclasses import dataclass

from leafpool_search import Game
from leafpool_search.evaluation.layout import InputTensor
from leafpool_server.models.base import ModelError

# Each is a subclass of `trainable.Trainable`. By name, since they import torch.
NETWORKS = {
    "cabt_tokens": "leafpool_server.models.cabt_tokens:CabtTokens",
    "mlp": "leafpool_server.models.mlp:Mlp",
    "resnet": "leafpool_server.models.resnet:ResNet",
}
MAX_CHANNELS = 2048
MAX_BLOCKS = 256


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """With the game, this determines the shape of every weight."""

    name: str = "resnet"
    channels: int = 32
    blocks: int = 3

    def __post_init__(self) -> None:
        if self.name not in NETWORKS:
            raise ModelError(f"architecture: {self.name!r} is not one of {', '.join(NETWORKS)}")
        for field, limit in (("channels", MAX_CHANNELS), ("blocks", MAX_BLOCKS)):
            value = getattr(self, field)
            if not (isinstance(value, int) and 1 <= value <= limit):
                raise ModelError(f"{field}: {value!r} is not a whole number from 1 to {limit}")

    def __str__(self) -> str:
        return f"{self.name} of {self.blocks} blocks x {self.channels} channels"


def planes_shape(tensor: InputTensor) -> tuple[int, ...]:
    """Return the shape of an input with its planes as the first axis."""
    return (tensor.shape[-1], *tensor.shape[:-1]) if tensor.channels_last else tensor.shape


def takes_planes(game: Game) -> bool:
    """Whether all of the game's inputs are planes over one board, with either axis order."""
    boards = {planes_shape(tensor)[1:] for tensor in game.layout.tensors}
    return len(boards) == 1 and len(boards.pop()) == 2


def default_architecture(game: Game) -> Architecture:
    """A small network that fits the game's inputs."""
    if game.name == "cabt":
        return Architecture(name="cabt_tokens", channels=48, blocks=2)
    if takes_planes(game):
        return Architecture(name="resnet")
    return Architecture(name="mlp", channels=64, blocks=2)
