"""How a game packs a network's input tensors into one row of bytes per position."""

import enum
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leafpool_search.compiled import FLOAT, Bytes, Floats

WORD_BYTES = 8


class Packing(enum.Enum):
    """Bits are in C order, and the first is the lowest bit of the first byte."""

    BIT_PER_CELL = enum.auto()
    BIT_PER_PLANE = enum.auto()  # each slice along the first axis is all zeros or all ones
    FLOAT32 = enum.auto()


@dataclass(frozen=True)
class InputTensor:
    """One input of the network, without its batch axis."""

    shape: tuple[int, ...]
    packing: Packing
    channels_last: bool = False  # A board's planes are then the last axis, and not the first.

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The shape of what is stored. It broadcasts to `shape`."""
        if self.packing is Packing.BIT_PER_PLANE:
            return (self.shape[0],) + (1,) * (len(self.shape) - 1)
        return self.shape

    @functools.cached_property
    def stored_count(self) -> int:
        return math.prod(self.stored_shape)

    @property
    def stored_bytes(self) -> int:
        """The stored size, padded to whole words so that kernels can write and hash by word."""
        bits = self.stored_count * (32 if self.packing is Packing.FLOAT32 else 1)
        return math.ceil(bits / (8 * WORD_BYTES)) * WORD_BYTES


@dataclass(frozen=True)
class InputLayout:
    """The network's inputs, stored one after the other in a row."""

    tensors: tuple[InputTensor, ...]

    @functools.cached_property
    def spans(self) -> tuple[slice, ...]:
        """The bytes of a row that hold each tensor."""
        ends = itertools.accumulate((tensor.stored_bytes for tensor in self.tensors), initial=0)
        return tuple(itertools.starmap(slice, itertools.pairwise(ends)))

    @functools.cached_property
    def row_bytes(self) -> int:
        return sum(tensor.stored_bytes for tensor in self.tensors)

    @functools.cached_property
    def as_floats(self) -> "InputLayout":
        """The same tensors with nothing packed, which can hold any input."""
        return InputLayout(tuple(InputTensor(t.shape, Packing.FLOAT32) for t in self.tensors))

    def float_rows(self, tensors: Sequence[Floats]) -> Bytes:
        """Return batches of input tensors as rows in the layout `as_floats`."""
        layout = self.as_floats
        rows = np.empty((len(tensors[0]), layout.row_bytes), np.uint8)
        for values, tensor, span in zip(tensors, layout.tensors, layout.spans, strict=True):
            stored, count = rows[:, span].view(np.float32), tensor.stored_count
            stored[:, :count], stored[:, count:] = values.reshape(len(rows), count), 0
        return rows

    def new_tensors(self, rows: int) -> list[Floats]:
        """Return an empty array `[rows, *shape]` for each input."""
        return [np.empty((rows, *tensor.shape), FLOAT) for tensor in self.tensors]

    def unpack(self, rows: Bytes, out: Sequence[Floats] | None = None) -> list[Floats]:
        """Return `B` rows as one array `[B, *shape]` per input, in `out` if that is given."""
        unpacked = [each[: len(rows)] for each in out or self.new_tensors(len(rows))]
        for values, tensor, span in zip(unpacked, self.tensors, self.spans, strict=True):
            stored: Floats | Bytes
            if tensor.packing is Packing.FLOAT32:
                stored = rows[:, span].view(np.float32)[:, : tensor.stored_count]
            else:
                stored = np.unpackbits(rows[:, span], 1, tensor.stored_count, "little")
            if tensor.packing is Packing.BIT_PER_PLANE:
                stored = stored.astype(FLOAT)  # NumPy is slow to cast while it broadcasts
            values[:] = stored.reshape(len(rows), *tensor.stored_shape)
        return unpacked
