"""How much memory a worker's states take. A state may be any object, so this is measured."""

import mmap
from pathlib import Path

from leafpool_search.plugin.states import TYPICAL_STATE_BYTES

_STATM, _DATA_FIELD = Path("/proc/self/statm"), 5
# A worker's first calls import and cache things, which counts as much as this many states.
_OVERHEAD_STATES = 256
_REMEASURE_AFTER = 1 / 32  # It is measured again when the states have grown by this share.


def data_bytes() -> int:
    """Return the memory that counts against this process's limit, or 0 where that is unknown."""
    return int(_STATM.read_text().split()[_DATA_FIELD]) * mmap.PAGESIZE if _STATM.exists() else 0


class StateMeter:
    """Divides the growth of the process by the most states that it has held.

    A process keeps what it frees, so its size says nothing about a smaller number of states.
    """

    def __init__(self) -> None:
        self._baseline, self._most_states = data_bytes(), 0
        self._state_bytes, self._calls = TYPICAL_STATE_BYTES, 0

    def state_bytes(self, states: int) -> int:
        """Return the bytes of one state, given how many there are now."""
        self._calls += 1
        # As many states may also come to take more, as those of a long game do.
        if states > self._most_states * (1 + _REMEASURE_AFTER) or self._calls % 64 == 0:
            self._most_states = max(self._most_states, states)
            measured = (data_bytes() - self._baseline) // (self._most_states + _OVERHEAD_STATES)
            self._state_bytes = max(measured, TYPICAL_STATE_BYTES)
        return self._state_bytes
