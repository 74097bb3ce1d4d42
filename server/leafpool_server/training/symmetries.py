"""Replaces training examples with their images under the game's symmetries."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from leafpool_search.core.symmetry import Symmetry


class Images:
    """Image 0 of an example is the example itself, and image `n` is that of symmetry `n - 1`."""

    def __init__(self, symmetries: Sequence[Symmetry], device: torch.device) -> None:
        def table(sources: Sequence[np.ndarray]) -> Tensor:
            return torch.from_numpy(np.stack([np.arange(len(sources[0])), *sources])).to(device)

        inputs, logits = zip(*symmetries, strict=True)
        self._inputs = [table(sources) for sources in zip(*inputs, strict=True)]
        self._logits = table(logits)

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """Return the number of a random image for each of `count` examples."""
        return torch.from_numpy(rng.integers(len(self._logits), size=count)).to(self._logits)

    def of_inputs(self, inputs: Sequence[Tensor], images: Tensor) -> list[Tensor]:
        return [
            rows.flatten(1).gather(1, table[images]).view(rows.shape)
            for rows, table in zip(inputs, self._inputs, strict=True)
        ]

    def of_logits(self, rows: Tensor, images: Tensor) -> Tensor:
        """Return the images of anything that is shaped like the logits."""
        return rows.gather(1, self._logits[images])
