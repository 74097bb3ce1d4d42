"""Examples as tensors. They stay packed until they are on the device that learns from them."""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from leafpool_search import Game
from leafpool_search.evaluation.layout import InputLayout
from leafpool_server.models.unpacking import Unpacker
from leafpool_server.training.examples import Examples


class Batch(NamedTuple):
    """What a network is shown, and what it should answer for the player to move."""

    inputs: list[Tensor]  # Each is [B, *shape], in the order of the game's `layout.tensors`.
    policy: Tensor  # [B, logit_count]
    legal: Tensor  # [B, logit_count], of bool
    value: Tensor  # [B]
    auxiliary: Tensor  # [B]


class PackedBatch(NamedTuple):
    """A `Batch` with its planes as bits and its policies sparse. It can cross processes."""

    layout: InputLayout
    logit_count: int
    inputs: Tensor  # [B, layout.row_bytes]
    rows: Tensor  # Each legal action has its row, its logit and its share of the policy.
    logits: Tensor
    shares: Tensor
    value: Tensor
    auxiliary: Tensor
    # A row's image is an index into each input's table, which says where each cell comes from.
    images: Tensor
    tables: list[Tensor]

    def to(self, device: torch.device | str) -> Batch:
        """Copy this to `device`, and expand it there."""

        def moved(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=True)

        inputs = _unpacker(torch.device(device))(self.layout, moved(self.inputs))
        for place, table in enumerate(self.tables):
            if len(table):
                sources, shape = moved(table)[moved(self.images)], inputs[place].shape
                inputs[place] = inputs[place].flatten(1).gather(1, sources).view(shape)
        places, shares = (moved(self.rows), moved(self.logits)), moved(self.shares)
        policy = shares.new_zeros(len(self.inputs), self.logit_count)
        policy.index_put_(places, shares, accumulate=True)  # Actions may share a logit.
        legal = torch.zeros_like(policy, dtype=torch.bool)
        legal[places] = True
        inputs = [each.contiguous() for each in inputs]
        return Batch(inputs, policy, legal, moved(self.value), moved(self.auxiliary))


class Packer:
    """Image 0 of an example is the example itself, and image `n` is that of symmetry `n - 1`."""

    def __init__(self, game: Game) -> None:
        self._layout, self._logit_count = game.layout, game.logit_count
        self.image_count = 1 + len(game.symmetries)
        # A symmetry says where each logit comes from, and a sparse policy needs where each goes.
        self._logits = np.stack(
            [np.arange(game.logit_count), *(np.argsort(each.logits) for each in game.symmetries)]
        )
        self._tables = []
        for sources in zip(*(each.inputs for each in game.symmetries), strict=True):
            table = np.stack([np.arange(len(sources[0])), *sources])
            moves = (table != table[0]).any()  # An empty table leaves its input as it is.
            self._tables.append(torch.from_numpy(table if moves else table[:0]))

    def __call__(self, examples: Examples, images: np.ndarray | None = None) -> PackedBatch:
        """Pack these images of the examples, or else the examples themselves."""
        leaves, tables = examples.leaves, [] if images is None else self._tables
        images = np.zeros(len(leaves), np.int64) if images is None else images
        rows = leaves.action_rows()
        logits = self._logits[images[rows], leaves.actions]
        arrays = leaves.inputs, rows, logits, examples.policy, examples.values, examples.auxiliary
        inputs, *others = map(torch.from_numpy, (*arrays, images))
        return PackedBatch._make([self._layout, self._logit_count, inputs, *others, tables])


@functools.cache
def _unpacker(device: torch.device) -> Unpacker:
    return Unpacker(device)
