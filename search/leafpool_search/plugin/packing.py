"""Network inputs and logits, made small for their way from a worker to its server."""

from typing import Any, NamedTuple

import numpy as np

from leafpool_search.compiled import FLOAT, Bytes
from leafpool_search.core.game import Game


def logit_dtype(game: Game) -> np.dtype[Any]:
    return np.min_scalar_type(game.logit_count - 1)


class PackedRows(NamedTuple):
    """Rows of float32 values, as their bytes, or as bits if all are 0 or 1, as in most games."""

    data: bytes
    is_binary: bool
    shape: tuple[int, ...]  # of the rows, in bytes

    @staticmethod
    def of(rows: Bytes) -> "PackedRows":
        ones = rows.view(FLOAT) == 1
        is_binary = np.count_nonzero(ones) == np.count_nonzero(rows.view(np.uint32))
        return PackedRows(
            (np.packbits(ones) if is_binary else rows).tobytes(), is_binary, rows.shape
        )

    def unpack(self) -> Bytes:
        """Return a new array of the same bytes that were packed."""
        data, (count, row_bytes) = np.frombuffer(self.data, np.uint8), self.shape
        if not self.is_binary:
            return data.reshape(self.shape).copy()
        bits = np.unpackbits(data, count=count * row_bytes // FLOAT.itemsize)
        return bits.astype(FLOAT).view(np.uint8).reshape(self.shape)
