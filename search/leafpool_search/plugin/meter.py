"""How much memory a worker's states take. A state may be any object, so this is measured."""

import psutil

from leafpool_search.plugin.states import TYPICAL_STATE_BYTES

# A worker's first calls import and cache things, which counts as much as this many states.
_OVERHEAD_STATES = 256
_REMEASURE_AFTER = 1 / 32  # It is measured again when the states have grown by this share.


def resident_bytes() -> int:
    """Return the memory that counts against this process's limit."""
    return psutil.Process().memory_info().rss


class StateMeter:
    """Divides the growth of the process by the most states that it has held.

    A process keeps what it frees, so its size says nothing about a smaller number of states.
    """

    def __init__(self) -> None:
        self._baseline, self._most_states = resident_bytes(), 0
        self._state_bytes, self._calls = TYPICAL_STATE_BYTES, 0

    def state_bytes(self, states: int) -> int:
        """Return the bytes of one state, given how many there are now."""
        self._calls += 1
        # As many states may also come to take more, as those of a long game do.
        if states > self._most_states * (1 + _REMEASURE_AFTER) or self._calls % 64 == 0:
            self._most_states = max(self._most_states, states)
            measured = (resident_bytes() - self._baseline) // (self._most_states + _OVERHEAD_STATES)
            self._state_bytes = max(measured, TYPICAL_STATE_BYTES)
        return self._state_bytes
