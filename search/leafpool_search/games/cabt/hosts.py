"""Where the engine's search calls run: in a process for each position, or in this one.

The library copies a position's `search_begin_input` into its memory unchecked, and a damaged one
can corrupt whatever else is there, at any later call. So a stranger's position needs a process.
"""

import contextlib
import marshal
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import psutil

from leafpool_search.errors import GameError, InvalidInputError
from leafpool_search.games.cabt import native
from leafpool_search.plugin.child import Child, ChildLostError

Call: TypeAlias = tuple[Any, ...]  # This is a method of `native.Session`, and its arguments.

# A sound call takes microseconds, and other searches wait for one that does not end.
CALL_CPU_SECONDS = 0.2
# A sound process takes a fifth of the first, and of the second for each state that it holds.
MAX_BASE_BYTES, MAX_STATE_BYTES = 64 << 20, 128 << 10
_NO_CALLS = marshal.dumps([])


class Host(Protocol):
    """It serves one position between `open` and `close`, which raise `ChildLostError`."""

    def open(self) -> None: ...

    def run(self, calls: list[Call], held: int) -> list[bytes]:
        """Return the replies of the calls that have one. The engine has `held` states."""

    def close(self) -> None: ...


class Hosts:
    """A pool of hosts. It has no more than were in use at once, and any thread may use it."""

    def __init__(self, new_host: Callable[[], Host]) -> None:
        self._new_host, self._idle = new_host, list[Host]()

    def take(self) -> Host:
        with contextlib.suppress(IndexError):
            while True:
                with contextlib.suppress(ChildLostError):  # A process ends when it is left idle.
                    (host := self._idle.pop()).open()
                    return host
        try:
            (host := self._new_host()).open()
        except (OSError, ChildLostError) as error:
            raise GameError(f"cannot start the CABT engine: {error}") from None
        return host

    def give_back(self, host: Host) -> None:
        with contextlib.suppress(ChildLostError):
            host.close()
            self._idle.append(host)


class LocalHost:
    """It calls the library in this process, so it is only for positions that can be trusted."""

    def __init__(self, library: Any) -> None:
        self._session = native.Session(library)

    def open(self) -> None:
        pass

    def run(self, calls: list[Call], held: int) -> list[bytes]:
        return self._session.run(calls)

    def close(self) -> None:
        self._session.run([("end", agent) for agent in range(native.AGENTS)])


def engine_command(path: str) -> list[str]:
    """Return the command of a `ProcessHost`. It starts sooner without site-packages."""
    return [sys.executable, "-S", "-P", native.__file__, path]


class ProcessHost(Child):
    """A process that forks for each position. A call may take `seconds`."""

    max_reply_bytes = 4 << 20

    def __init__(self, command: Sequence[str], seconds: float) -> None:
        self._seconds, self._held = seconds, 0
        self._serving: psutil.Process | None = None
        self._deadline = 0.0
        self._seen = 0.0, 0.0  # the deadline of the last call that was checked, and the CPU time
        super().__init__(command)

    def open(self) -> None:
        try:
            self._serving = psutil.Process(int(self._ask(_NO_CALLS)))
        except (ValueError, psutil.Error):
            raise ChildLostError("gave no process id") from None

    def run(self, calls: list[Call], held: int) -> list[bytes]:
        self._held = held
        try:
            return self._ask(marshal.dumps(calls)).split(b"\0")
        except ChildLostError as lost:
            raise InvalidInputError(f"start: given this, the game cabt {lost}") from None

    def close(self) -> None:
        serving, reply = self._serving, self._ask(_NO_CALLS)
        self._serving, self._held = None, 0
        if not serving or reply != b"%d" % serving.pid:  # An interrupt left a reply unread.
            raise ChildLostError("is out of step")

    def exceeded_limit(self) -> str:
        now, deadline, serving = time.monotonic(), self._deadline, self._serving
        if not self.busy:
            return ""
        if now > deadline:
            return f"gave no answer within {self._seconds:g} s"
        if serving is None:
            return ""
        if serving.memory_info().rss > MAX_BASE_BYTES + MAX_STATE_BYTES * self._held:
            return "ran out of memory"
        cpu_seconds = sum(serving.cpu_times()[:2])
        if self._seen[0] != deadline:
            self._seen = deadline, cpu_seconds
        stuck = cpu_seconds - self._seen[1] > CALL_CPU_SECONDS and deadline == self._deadline
        return f"gave no answer within {CALL_CPU_SECONDS} s of CPU time" if stuck else ""

    def _kill(self) -> None:
        """Kill the fork, whose parent then reaps it and ends too."""
        try:
            (self._serving or self._popen).kill()
        except psutil.Error:
            self._popen.kill()

    def _ask(self, request: bytes) -> bytes:
        self._deadline = time.monotonic() + self._seconds
        return self.ask(request)
