"""Whether the service takes calls, and how it stops taking them without losing one."""

import asyncio
import collections
import contextlib
import itertools
from collections.abc import AsyncIterator

from leafpool_server.errors import StoppedError

# Several short waits prove more than a long one, during which the event loop may not have run.
# Together they outlast a distant client's round trip, or its usual pause for garbage collection.
QUIET_WAITS, WAIT_SECONDS = 25, 0.01
# A client that sends on a timer never pauses, and must not hold up the others' replies for long.
# After this many waits, calls that come far slower than a backlog is read count as a pause.
PATIENT_WAITS, TRICKLE_CALLS = 100, 100


class Gate:
    """Refuses calls until `open`, and again from `closing` on. Only the event loop may use it."""

    def __init__(self) -> None:
        self.draining = asyncio.Event()  # Streams end early once this is set.
        self.is_holding = False  # A call that has its answer must wait for `draining`.
        self.is_past_grace = False  # A call that is cancelled now was cut off by the server.
        self._refusal: str | None = "the server is starting"
        self._refused = 0

    def open(self) -> None:
        self._refusal = None

    def admit(self) -> None:
        if self._refusal:
            self._refused += 1
            raise StoppedError(self._refusal)

    @contextlib.asynccontextmanager
    async def closing(self, max_seconds: float) -> AsyncIterator[None]:
        """Enter the block, which should close the port, once no call is on its way in.

        When a port closes, gRPC ends as CANCELLED each call that no handler has taken yet. So the
        port stays open until none has come for a while. Replies are held back meanwhile, since
        each could have its client send another call.
        """
        self._refusal, self.is_holding = "the server is stopping", True
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(max_seconds):
                    await self._until_quiet()
            yield
        finally:
            self.is_holding = False
            self.draining.set()

    async def _until_quiet(self) -> None:
        counts = collections.deque([self._refused], QUIET_WAITS + 1)
        for waits in itertools.count(1):
            await asyncio.sleep(WAIT_SECONDS)
            counts.append(self._refused)
            tolerated = TRICKLE_CALLS if waits >= PATIENT_WAITS else 0
            if waits >= QUIET_WAITS and counts[-1] - counts[0] <= tolerated:
                return
