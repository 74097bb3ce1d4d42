"""Operations on whole Arrow columns that `pyarrow.compute` lacks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def lengths(lists: pa.ListArray) -> NDArray[np.int32]:
    """Return the length of each list."""
    offsets: NDArray[np.int32] = lists.offsets.to_numpy()
    return np.diff(offsets)


def lists_of(items: pa.Array, counts: NDArray[Any]) -> pa.ListArray:
    """Cut `items` into lists, of which the i-th has `counts[i]` items."""
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    return pa.ListArray.from_arrays(offsets, items)


def format_each(values: pa.Array, spell: Callable[[Any], str]) -> pa.StringArray:
    """Return `spell` of each value, with one call for each distinct value. Nulls stay null."""
    encoded = pc.dictionary_encode(values)
    texts = [spell(value) for value in encoded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(encoded.indices)
