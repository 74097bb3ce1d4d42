"""Whether the service takes calls, and how it stops taking them without losing one."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from leafpool_server.errors import StoppedError

# Several short waits prove more than a long one, during which the event loop may not have run.
QUIET_WAITS, WAIT_SECONDS = 10, 0.01


class Gate:
    """It is shut until `open`, and again from `closing` on. It belongs to the event loop."""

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
        quiet = 0
        while quiet < QUIET_WAITS:
            refused = self._refused
            await asyncio.sleep(WAIT_SECONDS)
            quiet = quiet + 1 if self._refused == refused else 0
