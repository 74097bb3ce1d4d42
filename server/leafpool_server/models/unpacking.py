"""`InputLayout.unpack` on the device, so that only packed rows cross the bus."""

import torch

from leafpool_search.evaluation.layout import InputLayout, Packing


class Unpacker:
    """Expands rows of bytes into a network's float32 inputs."""

    def __init__(self, device: torch.device) -> None:
        self._masks = 1 << torch.arange(8, dtype=torch.uint8, device=device)

    def __call__(self, layout: InputLayout, rows: torch.Tensor) -> list[torch.Tensor]:
        """Rows `[B, row_bytes]` as one tensor `[B, *shape]` per input, not always contiguous."""
        inputs = []
        for tensor, span in zip(layout.tensors, layout.spans, strict=True):
            if tensor.packing is Packing.FLOAT32:
                stored = rows[:, span].view(torch.float32)
            else:
                stored = (rows[:, span, None] & self._masks).bool().flatten(1)
            stored = stored[:, : tensor.stored_count].float().view(-1, *tensor.stored_shape)
            inputs.append(stored.expand(-1, *tensor.shape))
        return inputs
