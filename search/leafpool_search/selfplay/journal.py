"""Growing lists of records, one for each game under way, with no Python per game."""

import numpy as np
from numpy.typing import NDArray

from leafpool_search.arrays import grown
from leafpool_search.compiled import INT, Ints, Records, entry_point, keeps_gil, record
from leafpool_search.core.pool import NONE, Pool, give_back, take

MIN_PAGE = 16
_LIST = record(newest_page=np.int32, length=np.int32)
_Words = NDArray[np.int32]
_Shape = tuple[int, int]  # A page has so many records, of so many words.


class Journal:
    """Each row has a list. Kernels copy records as words, so that they serve any dtype.

    A list takes `page_size` records at a time.
    """

    def __init__(self, dtype: np.dtype[np.void], max_bytes: int, page_size: int = MIN_PAGE) -> None:
        self.pool, self._page_size = Pool(dtype, page_size), page_size
        self._dtype, self._max_bytes = dtype, max_bytes
        self._shape = page_size, dtype.itemsize // INT.itemsize
        self._lists: Records = np.zeros(0, _LIST)
        self._words: _Words = self.pool.records.view(INT)

    def reserve_rows(self, count: int) -> None:
        self._lists = grown(self._lists, count)

    def lengths(self, rows: Ints) -> Ints:
        lengths: Ints = self._lists["length"][rows]
        return lengths

    def append(self, rows: Ints, records: Records, counts: Ints | None = None) -> None:
        """Append so many of `records` to each row's list, or else one."""
        if self.pool.reserve(len(rows) + len(records) // self._page_size, self._max_bytes):
            self._words = self.pool.records.view(INT)
        counts = np.ones(len(rows), INT) if counts is None else counts
        _append(
            self._lists, self.pool.links, self._words, self._shape, rows, counts, records.view(INT)
        )

    def read(self, rows: Ints) -> Records:
        """Return the lists of these rows, one after the other."""
        records = np.empty(self.lengths(rows).sum(), self._dtype)
        _read(self._lists, self.pool.links, self._words, self._shape, rows, records.view(INT))
        return records

    def clear(self, rows: Ints) -> None:
        _clear(self._lists, self.pool.links, rows)


@entry_point
def _append(
    lists: Records, links: Ints, words: _Words, shape: _Shape, rows: Ints, counts: Ints, new: _Words
) -> None:
    (page_size, width), source = shape, 0
    for i, row in enumerate(rows):
        its_list = lists[row]
        for _ in range(counts[i]):
            if its_list.length % page_size == 0:
                its_list.newest_page = take(links, its_list.newest_page)
            target = (its_list.newest_page * page_size + its_list.length % page_size) * width
            for word in range(width):
                words[target + word] = new[source + word]
            source, its_list.length = source + width, its_list.length + 1


@entry_point
def _read(
    lists: Records, links: Ints, words: _Words, shape: _Shape, rows: Ints, out: _Words
) -> None:
    (page_size, width), start = shape, 0
    for row in rows:
        page, left = lists[row].newest_page, lists[row].length + 0
        while left:
            count = (left - 1) % page_size + 1
            left -= count
            source, target = page * page_size * width, (start + left) * width
            for word in range(count * width):
                out[target + word] = words[source + word]
            page = links[page]
        start += lists[row].length


@keeps_gil
def _clear(lists: Records, links: Ints, rows: Ints) -> None:
    for row in rows:
        give_back(links, lists[row].newest_page, NONE)
        lists[row].newest_page = lists[row].length = 0
