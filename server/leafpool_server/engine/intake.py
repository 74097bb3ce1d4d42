"""Groups a crowd of small calls for an engine whose batches need no wait.

Waiting for a model lets calls pile up and share ticks. Without that, each call would get ticks of
its own, and the engine and the event loop would spend their time passing the GIL to and fro.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

QUIET_TURNS = 64  # of the event loop with no new call, after which it has caught up: about 0.1 ms
MAX_GROUP = 48
MAX_HOLD_SECONDS = 0.01

_Call = TypeVar("_Call")


class Intake(Generic[_Call]):
    """Holds calls only while the event loop has more of them to read. It belongs to that loop."""

    def __init__(self, hand_over: Callable[[list[_Call]], None]) -> None:
        self.crowded = False  # the last group had more than one call
        self._hand_over = hand_over
        self._loop = asyncio.get_running_loop()
        self._held: list[_Call] = []
        self._quiet_turns = 0

    def hold(self, call: _Call) -> None:
        if not self._held:
            self._loop.call_soon(self._watch, time.perf_counter() + MAX_HOLD_SECONDS)
        self._held.append(call)
        self._quiet_turns = 0

    def _watch(self, deadline: float) -> None:
        self._quiet_turns += 1
        more_may_come = self._quiet_turns < QUIET_TURNS and len(self._held) < MAX_GROUP
        if more_may_come and time.perf_counter() < deadline:
            self._loop.call_soon(self._watch, deadline)
        else:
            group, self._held = self._held, []
            self.crowded = len(group) > 1
            self._hand_over(group)
