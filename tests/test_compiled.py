"""The private parts of Numba that `compiled.py` uses. Run these before raising its version."""

import importlib.util
import sys

import numpy as np
import pytest
from numba import TypingError

from leafpool_search.compiled import cache_root

KERNELS = """
import numpy as np
from leafpool_search.compiled import entry_point, inlined, kernel

@kernel
def allocates(length):
    return np.zeros(length)[0]

@inlined
def first(values):
    return values[0]

@entry_point
def doubled(values):
    return 2 * first(values)
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (path := tmp_path / "kernels.py").write_text(KERNELS)
    spec = importlib.util.spec_from_file_location("kernels", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(sys.modules, "kernels", module)
    return module


def test_a_kernel_has_no_reference_counts_and_so_cannot_allocate(kernels):
    with pytest.raises(TypingError, match="zeros"):
        kernels.allocates(1)


def test_an_entry_point_runs_with_its_callees_merged_and_is_cached_in_our_folder(kernels):
    assert [kernels.doubled(np.int32([n])) for n in (1, 2)] == [2, 4]
    [code] = kernels.first.inspect_llvm().values()
    assert "alwaysinline" in code
    assert list(cache_root().rglob("kernels.doubled-*.nbc"))
