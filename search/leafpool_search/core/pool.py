"""An allocator of fixed-size units of records, for the arenas that many searches share.

Kernels see a pool as one array of links. A unit in use is in its owner's chain, of which the owner
keeps the newest unit. Free units form one more chain. `NONE` ends every chain, so a zeroed field
is an empty one.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from leafpool_search.arrays import discard, grown, mappable_bytes, use_small_pages
from leafpool_search.compiled import INT, Ints, Records, entry_point, kernel

NONE = 0
# The first links hold the newest free unit, the lowest unit that was never used, the number of
# units in use, and the highest that this number has been since the last trim.
_FREE, _UNUSED, _TAKEN, _PEAK, FIRST_UNIT = range(5)
MAX_RECORDS = 2**31 - 1
MIN_BYTES_FOR_HUGE_PAGES = 2**29  # Their unused ends would be much of a smaller budget.


class Slots(Protocol):
    """Storage that runs parallel to a pool's records, such as the game states of nodes."""

    @property
    def slot_bytes(self) -> int: ...
    @property
    def slot_arrays(self) -> Sequence[NDArray[Any]]: ...
    def reserve(self, slots: int) -> None: ...


class Pool:
    """Unit `n` is `records[n * unit : (n + 1) * unit]`.

    Free units are reused newest first, so the memory that the pool has touched is exactly its peak
    of units in use. `trim` gives the free ones back to the system.
    """

    def __init__(self, dtype: np.dtype[np.void], unit: int, slots: Slots | None = None) -> None:
        self.records: Records = np.zeros(0, dtype)
        self.links: Ints = np.array([NONE, FIRST_UNIT, 0, 0], INT)
        self._unit, self._slots = unit, slots
        self._header = self.links.data  # It is read several times faster than an array.
        self._capacity = 0
        self._stranded_bytes = 0  # of free units that share a page with a unit in use

    @property
    def unit_bytes(self) -> int:
        slot_bytes = self._slots.slot_bytes if self._slots else 0
        return int(self._unit * (self.records.itemsize + slot_bytes) + INT.itemsize)

    @property
    def _arrays(self) -> list[Records]:
        return [self.records, *(self._slots.slot_arrays if self._slots else ())]

    @property
    def taken(self) -> int:
        return self._header[_TAKEN]

    @property
    def resident_bytes(self) -> int:
        return self._header[_PEAK] * self.unit_bytes + self._stranded_bytes

    def reserve(self, units: int, expected_bytes: int = 0) -> bool:
        """Make sure that so many more units can be taken, and return whether the arrays changed.

        Growing copies the arrays, which would stall a search on the clock. So the pool grows
        past `expected_bytes` at once, which costs no memory until it is written.
        """
        needed = self._header[_TAKEN] + units
        if needed <= self._capacity:
            return False
        expected = min(expected_bytes * 5 // 4, mappable_bytes()) // self.unit_bytes
        expected = min(expected, MAX_RECORDS // self._unit - FIRST_UNIT)
        self.links = grown(self.links, FIRST_UNIT + max(needed, expected))
        self.records = grown(self.records, len(self.links) * self._unit)
        self._header, self._capacity = self.links.data, len(self.links) - FIRST_UNIT
        if self._slots:
            self._slots.reserve(len(self.records))
        if 0 < expected_bytes < MIN_BYTES_FOR_HUGE_PAGES:
            for array in self._arrays:
                use_small_pages(array)
        return True

    def units_of(self, chain: int, count: int) -> Ints:
        """Return the `count` units of a chain, the oldest first."""
        units = np.empty(count, INT)
        _list_chain(self.links, chain, units)
        return units

    def trim(self) -> None:
        """Give the memory of the free units back to the system."""
        links, taken = self.links, self.taken
        if links[_PEAK] == taken:
            return
        free = np.sort(self.units_of(int(links[_FREE]), links[_UNUSED] - FIRST_UNIT - taken))
        # In rising order, the units that are taken next share their pages.
        links[_FREE], links[free[:-1]], links[free[-1]] = free[0], free[1:], NONE
        gaps = np.flatnonzero(np.diff(free) > 1)
        starts = free[np.r_[0, gaps + 1]].astype(np.int64) * self._unit
        stops = (free[np.r_[gaps, -1]].astype(np.int64) + 1) * self._unit
        self._stranded_bytes = sum(
            len(free) * self._unit * array.itemsize - discard(array, starts, stops)
            for array in self._arrays
        )
        links[_PEAK] = taken


@kernel
def take(links: Ints, chain: int) -> int:
    """Put a free unit at the front of `chain`, and return it. One must have been reserved."""
    number: int = links[_FREE]
    if number == NONE:
        number = links[_UNUSED]
        links[_UNUSED] += 1
    else:
        links[_FREE] = links[number]
    links[number] = chain
    links[_TAKEN] += 1
    links[_PEAK] = max(links[_PEAK], links[_TAKEN])
    return number


@kernel
def give_back(links: Ints, chain: int, kept: int) -> int:
    """Free the units of `chain` that are newer than the unit `kept`, and return how many.

    With `NONE` as `kept`, all of them are freed.
    """
    if chain == kept:
        return 0
    last, count = chain, 1
    while links[last] != kept:
        last, count = links[last], count + 1
    links[last], links[_FREE] = links[_FREE], chain
    links[_TAKEN] -= count
    return count


@entry_point
def _list_chain(links: Ints, chain: int, units: Ints) -> None:
    for place in range(len(units) - 1, -1, -1):
        units[place], chain = chain, links[chain]
