"""Built-in networks that were saved before their OpenSpiel game had the mover as an input.

The first layer reads that input last. With zero weights for it a network gives the outputs that it
gave, and further training can put the input to use.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from leafpool_search import Game
from leafpool_search.games.openspiel.movers import has_mover_input


def with_mover_weights(
    game: Game, network: nn.Module, saved: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return the `saved` state of `network`, with zeros for the mover if it has no weights."""
    return dict(saved) | {
        name: _widened(game, saved[name], weight)
        for name, weight in network.named_parameters()
        if name.startswith("stem.") and name in saved
    }


def add_mover_moments(game: Game, optimizer: torch.optim.Optimizer) -> None:
    """Do the same to the state that an optimizer has loaded."""
    for weight, moments in optimizer.state.items():
        moments.update({name: _widened(game, each, weight) for name, each in moments.items()})


def _widened(game: Game, saved: Tensor, wanted: Tensor) -> Tensor:
    if not has_mover_input(game) or saved.dim() < 2:
        return saved
    # A convolution reads the mover as one plane, and a dense layer reads each of its cells.
    added = 1 if saved.dim() == 4 else math.prod(game.layout.tensors[-1].shape)
    if (len(saved), saved.shape[1] + added, *saved.shape[2:]) != wanted.shape:
        return saved
    return torch.cat([saved, saved.new_zeros(len(saved), added, *saved.shape[2:])], 1)
