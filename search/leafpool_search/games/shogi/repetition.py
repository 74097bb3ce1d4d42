"""Fourfold repetition, and the record of a game's positions that it is judged from.

A history is an open-addressing hash table, so a look-up costs the same after any number of moves.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from leafpool_search.arrays import grown
from leafpool_search.compiled import Ints, Record, Records, keeps_gil, kernel, record
from leafpool_search.games.shogi.pieces import THEM, US

FOURFOLD = 4
MIN_GROWTH = 64  # A full history grows to hold twice its moves, plus this many.
MAX_IDLE_BYTES = 4 * 2**20  # the most memory that a pool keeps when it has no root

SIGHTING = record(key=np.uint64, first_ply=np.int32, times=np.int32)  # unused while times is 0
SPAN = record(start=np.int64, stop=np.int64)
_Count = TypeVar("_Count", int, Ints)


def new_history(moves: int) -> Records:
    """Return an empty hash table that is large enough for a game of `moves` moves."""
    return np.zeros(_table_size(moves), SIGHTING)


def _table_size(moves: _Count) -> _Count:
    return 3 * moves // 2 + 2  # A table always keeps a free entry.


@kernel
def sighting(history: Records, board: Record) -> Record:
    """Return the entry for `board.key`, or the unused one where it belongs."""
    index = np.int64(board.key % np.uint64(len(history)))
    while history[index].times and history[index].key != board.key:
        index = index + 1 if index + 1 < len(history) else np.int64(0)
    return history[index]


@kernel
def remember(history: Records, board: Record) -> Record:
    """Count one more sighting of this position, and return its entry."""
    entry = sighting(history, board)
    if not entry.times:
        entry.key, entry.first_ply = board.key, board.ply
    entry.times += 1
    return entry


@keeps_gil
def _carry_over(earlier: Records, history: Records) -> None:
    """Put the entries of a smaller table into an empty one."""
    for old in earlier:
        if old.times:
            entry = sighting(history, old)
            entry.key, entry.first_ply, entry.times = old.key, old.first_ply, old.times


@kernel
def repetition_value(board: Record, first_ply: int) -> int:
    """Return the mover's value at a fourfold repetition: a draw, unless by perpetual check.

    A side that gave check throughout loses.
    """
    moves_each = (board.ply - first_ply) // 2
    opponent_loses = 1 if board.check_runs[THEM] >= moves_each else 0
    mover_loses = 1 if board.check_runs[US] >= moves_each else 0
    return opponent_loses - mover_loses


class HistoryPool:
    """The histories of all live roots, in one array that a kernel can read."""

    def __init__(self) -> None:
        self.sightings: Records = np.zeros(0, SIGHTING)
        self.spans: Records = np.zeros(0, SPAN)  # [slot of a root]: its part of `sightings`
        self._live: set[int] = set()
        self._memory = bytearray()  # the buffer behind `sightings`
        self._used = 0  # bytes

    def reserve(self, slots: int) -> None:
        self.spans = grown(self.spans, slots)

    def add(self, roots: Sequence[int], histories: Sequence[bytes]) -> None:
        added = list(zip(roots, histories, strict=True))
        self._used = self._used if self._live else 0
        if self._used + sum(map(len, histories)) > len(self._memory):
            # Repack the live histories only. Doubling the capacity keeps the copying linear.
            added += [(root, self._of(root).tobytes()) for root in self._live.difference(roots)]
            size, self._used = sum([len(history) for _, history in added]), 0
            self._memory = bytearray(max(len(self._memory), 2 * size))
            self.sightings = np.frombuffer(self._memory, SIGHTING)
        self._live.update(roots)
        for root, history in added:
            start, self._used = self._used, self._used + len(history)
            self._memory[start : self._used] = history
            self.spans[root] = start // SIGHTING.itemsize, self._used // SIGHTING.itemsize

    def enlarge(self, roots: Ints, moves: Ints) -> None:
        """Enlarge each root's history that is too small for a game of its number of `moves`."""
        full = self.spans["stop"][roots] - self.spans["start"][roots] < _table_size(moves)
        larger = {}
        for root, count in zip(roots[full].tolist(), moves[full].tolist(), strict=True):
            _carry_over(self._of(root), history := new_history(2 * count + MIN_GROWTH))
            larger[root] = history.tobytes()
        self.add(list(larger), list(larger.values()))

    def release(self, roots: Sequence[int]) -> None:
        self._live.difference_update(roots)
        if not self._live and len(self._memory) > MAX_IDLE_BYTES:
            self._memory, self.sightings = bytearray(), np.zeros(0, SIGHTING)

    def _of(self, root: int) -> Records:
        start, stop = self.spans[root].item()
        return self.sightings[start:stop]
