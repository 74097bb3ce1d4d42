"""Arrays that grow, and whose memory can be given back to the system page by page."""

import contextlib
import functools
import mmap
import sys
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from leafpool_search.compiled import Ints, Records

MIN_MAPPED_BYTES = 2**16
# Huge pages make a large tree faster. The start of an array has none, so a small tree stays small.
HUGE_PAGES_FROM = 2**22
MOVED_AT_ONCE = 4096
MOVED_PAGES = 512  # A large array that grows is moved this many pages at a time.
# Windows charges a mapping in full against a limit for the whole system, and a private one twice.
_IS_CHARGED = sys.platform == "win32"
_ACCESS = mmap.ACCESS_WRITE if _IS_CHARGED else mmap.ACCESS_COPY


def zeros(length: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return zeros that take memory only as they are written."""
    size = length * dtype.itemsize
    if size < MIN_MAPPED_BYTES:
        return np.zeros(length, dtype)
    mapping = mmap.mmap(-1, size, access=_ACCESS)
    if size > HUGE_PAGES_FROM:
        _advise(mapping, "MADV_HUGEPAGE", HUGE_PAGES_FROM)
    return np.ndarray(length, dtype, mapping)


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return `array` with at least `length` items. Doubling keeps the copying linear.

    If that is another array, the old one may have lost its contents.
    """
    if length <= len(array):
        return array
    larger = zeros(max(length, 2 * len(array)), array.dtype)
    if array.nbytes > MOVED_PAGES * mmap.PAGESIZE and isinstance(array.base, mmap.mmap):
        _move_pages(array.base, larger.base)
    elif len(array):
        opaque(larger)[: len(array)] = opaque(array)
    return larger


def discard(array: NDArray[Any], starts: NDArray[np.int64], stops: NDArray[np.int64]) -> int:
    """Free the whole pages within these ranges of items, and return how many bytes that was.

    They count as freed even where the system takes no such advice. It pages them out instead.
    """
    if not isinstance(mapping := array.base, mmap.mmap):
        return 0
    first_pages = -(-starts * array.itemsize // mmap.PAGESIZE)
    sizes = (stops * array.itemsize // mmap.PAGESIZE - first_pages) * mmap.PAGESIZE
    whole = sizes > 0
    use_small_pages(array)  # The kernel would fill the holes again.
    for page, size in zip(first_pages[whole].tolist(), sizes[whole].tolist(), strict=True):
        _advise(mapping, "MADV_DONTNEED", page * mmap.PAGESIZE, size)
    return int(sizes[whole].sum())


def use_small_pages(array: NDArray[Any]) -> None:
    """Keep `array` out of huge pages, each of which takes 2 MB as soon as one byte is written."""
    if isinstance(array.base, mmap.mmap):
        _advise(array.base, "MADV_NOHUGEPAGE", 0)


def opaque(records: Records) -> NDArray[np.void]:
    """Return a view whose items NumPy copies whole. It copies records field by field, slowly."""
    view: NDArray[np.void] = records.view(_opaque_dtype(records.itemsize))
    return view


def picked(records: Records, places: Ints) -> Records:
    """Return a copy of the records at `places`."""
    return opaque(records).take(places).view(records.dtype)


def move_records(records: Records, sources: Ints, targets: Ints) -> None:
    """Copy records in order, piece by piece so that no large copy is made on the way."""
    items = opaque(records)
    for start in range(0, len(sources), MOVED_AT_ONCE):
        piece = slice(start, start + MOVED_AT_ONCE)
        items[targets[piece]] = items.take(sources[piece])


@functools.cache
def physical_memory() -> int:
    """Return the machine's memory in bytes."""
    return psutil.virtual_memory().total


def mappable_bytes() -> int:
    """Return how large one array may be made before its items are needed."""
    return physical_memory() // (64 if _IS_CHARGED else 1)


def _move_pages(source: mmap.mmap, target: Any) -> None:
    """Copy the pages that are not all zeros, and free each piece of `source` behind them.

    A plain copy would hold the array twice, and take memory for pages that were never written.
    """
    old, new = np.frombuffer(source, np.uint8), np.frombuffer(target, np.uint8)
    end = len(old) - len(old) % mmap.PAGESIZE
    new[end : len(old)] = old[end:]
    old_pages, new_pages = (each[:end].reshape(-1, mmap.PAGESIZE) for each in (old, new))
    for first in range(0, len(old_pages), MOVED_PAGES):
        piece = old_pages[first : first + MOVED_PAGES]
        written = np.flatnonzero(piece.view(np.uint64).max(axis=1))
        new_pages[first + written] = piece[written]
        _advise(source, "MADV_DONTNEED", first * mmap.PAGESIZE, piece.nbytes)


@functools.cache
def _opaque_dtype(size: int) -> np.dtype[np.void]:
    return np.dtype((np.void, size))


def _advise(mapping: Any, advice: str, *start_and_length: int) -> None:
    # Only some kernels have huge pages, and Windows has no `madvise`.
    with contextlib.suppress(AttributeError, OSError):
        mapping.madvise(getattr(mmap, advice), *start_and_length)
