"""An array that grows keeps its contents."""

import numpy as np
import pytest

from leafpool_search.arrays import grown, zeros


@pytest.mark.parametrize("length", [0, 10, 10_000, 1_000_001])
def test_growing_keeps_every_item(length):
    array = zeros(length, np.dtype("i4, i4, i4"))
    for written in (slice(0, length // 3), slice(length // 2, None, 5000), slice(-1, None)):
        array["f2"][written] = 1 + np.arange(length)[written]
    expected = array.copy()
    larger = grown(array, length + 1)
    assert len(larger) > length
    assert np.array_equal(larger[:length], expected)
    assert not larger[length:]["f2"].any()
