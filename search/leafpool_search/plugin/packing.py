"""Rows of network inputs on their way from a worker to its server.

Most games' inputs are all 0 or 1, and as bits those cost the pipe a thirty-second as much.
"""

from typing import NamedTuple

import numpy as np

from leafpool_search.compiled import FLOAT, Bytes


class PackedRows(NamedTuple):
    """Rows of float32 values, as their bytes, or as one bit each if `is_binary`."""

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
