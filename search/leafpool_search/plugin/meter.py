"""How much memory a worker's states take. A state may be any object, so this is measured."""

from typing import NamedTuple

import psutil

from leafpool_search.plugin.states import TYPICAL_STATE_BYTES

# A worker's first calls import and cache things, which counts as much as this many states.
_OVERHEAD_STATES = 256
_REMEASURE_AFTER = 1 / 32  # It is measured again when the states have grown by this share.


class Measure(NamedTuple):
    """The size of a state. A measure that rests on more states is better, and compares greater."""

    states: int
    state_bytes: int


NOT_MEASURED = Measure(0, TYPICAL_STATE_BYTES)


def resident_bytes() -> int:
    """Return the memory that counts against this process's limit."""
    return psutil.Process().memory_info().rss


class StateMeter:
    """Divides the growth of the process by the most states that it has held.

    A process keeps what it frees, so its size says nothing about a smaller number of states.
    """

    def __init__(self) -> None:
        self._baseline, self._measure, self._calls = resident_bytes(), NOT_MEASURED, 0

    def measure(self, states: int) -> Measure:
        """Return the size of one state, given how many there are now."""
        self._calls += 1
        # As many states may also come to take more, as those of a long game do.
        if states > self._measure.states * (1 + _REMEASURE_AFTER) or self._calls % 64 == 0:
            most = max(self._measure.states, states)
            size = (resident_bytes() - self._baseline) // (most + _OVERHEAD_STATES)
            self._measure = Measure(most, max(size, TYPICAL_STATE_BYTES))
        return self._measure
