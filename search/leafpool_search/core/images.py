"""Shows the network packed leaves under the symmetries of their game."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import INT, Bytes, Ints, entry_point
from leafpool_search.core.symmetry import Symmetry
from leafpool_search.evaluation.layout import InputLayout, Packing
from leafpool_search.evaluation.leaves import Leaves


class LeafImages:
    """Image 0 of a leaf is the leaf itself, and image `n` is that of symmetry `n - 1`."""

    def __init__(self, layout: InputLayout, symmetries: Sequence[Symmetry]) -> None:
        self.count = len(symmetries) + 1
        self._logits = _targets([each.logits for each in symmetries])
        self._tensors = []
        for number, (tensor, span) in enumerate(zip(layout.tensors, layout.spans, strict=True)):
            cells = math.prod(tensor.shape) // tensor.stored_count  # One bit may fill a plane.
            targets = _targets([each.inputs[number][::cells] // cells for each in symmetries])
            self._tensors.append((span.start, targets, tensor.packing is Packing.FLOAT32))

    def of(self, leaves: Leaves, images: Ints) -> Leaves:
        """Return the image of each leaf that `images` numbers.

        The actions keep their order, so the logits that come back need no undoing.
        """
        inputs, moved = np.ascontiguousarray(leaves.inputs), np.zeros_like(leaves.inputs)
        for start, targets, as_floats in self._tensors:
            _scatter(inputs, images, start, targets, as_floats, moved)
        actions = self._logits[images.repeat(leaves.action_counts()), leaves.actions]
        return dataclasses.replace(leaves, inputs=moved, actions=actions)


def _targets(sources: Sequence[NDArray[np.intp]]) -> Ints:
    """Return where each place goes in each image, given where the places come from."""
    return np.argsort([np.arange(len(sources[0])), *sources]).astype(INT)


@entry_point
def _scatter(
    inputs: Bytes, images: Ints, start: int, targets: Ints, as_floats: bool, out: Bytes
) -> None:
    """Move the tensor that begins at the byte `start` of each row. `out` must be zeroed."""
    for row, image in enumerate(images):
        source, moved, places = inputs[row, start:], out[row, start:], targets[image]
        if as_floats:
            for i, place in enumerate(places):
                for byte in range(4):
                    moved[4 * place + byte] = source[4 * i + byte]
        else:
            for first in range(0, len(places), 8):
                bits = source[first >> 3]
                for i in range(min(8, len(places) - first) if bits else 0):  # Most bytes are zero.
                    place = places[first + i]
                    moved[place >> 3] |= (bits >> i & 1) << (place & 7)
