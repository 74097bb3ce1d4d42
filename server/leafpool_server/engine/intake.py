"""Groups a crowd of single calls on their way to a search thread.

A small network or a cache hit answers sooner than the next call is read. Each call would then get
batches of its own, and the two threads would spend their time passing the GIL to and fro.
"""

import asyncio
import time
from collections.abc import Callable

QUIET_TURNS = 64  # After this many with no new call, about 0.1 ms, the event loop has caught up.
MAX_GROUP = 48
MAX_HOLD_SECONDS = 0.01


class Intake:
    """It holds calls only while the event loop has more of them to read."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._held: list[Callable[[], None]] = []
        self._quiet_turns = 0
        self.is_crowded = False  # The last group had more than one call.

    def post(self, send: Callable[[], None], may_hold: bool) -> None:
        """Call `send`, after all that came before it."""
        if not (self._held or may_hold):
            send()
            return
        if not self._held:
            self._loop.call_soon(self._watch, time.perf_counter() + MAX_HOLD_SECONDS)
        self._held.append(send)
        self._quiet_turns = 0

    def _watch(self, deadline: float) -> None:
        self._quiet_turns += 1
        more_may_come = self._quiet_turns < QUIET_TURNS and len(self._held) < MAX_GROUP
        if more_may_come and time.perf_counter() < deadline:
            self._loop.call_soon(self._watch, deadline)
            return
        group, self._held, self.is_crowded = self._held, [], len(self._held) > 1
        for send in group:
            send()
