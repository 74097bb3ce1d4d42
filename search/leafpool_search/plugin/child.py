"""A child process that answers requests on its standard streams, and the thread that limits it.

Those streams are the only pipes that every system lets a child inherit.
"""

import abc
import contextlib
import functools
import os
import signal
import subprocess
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from typing import IO, cast

import psutil

HEADER_BYTES = 8  # Each message comes after its length.
CHECK_SECONDS = 0.02
_WINDOWS_FAULTS = 0xC0000000  # Exit statuses from here up are those of crashes.


class ChildLostError(Exception):
    """The child died during a call. The message says how."""


class Child(abc.ABC):
    """A new process, since a fork would copy the locks of gRPC's threads.

    One thread at a time may call it. It is killed when this object is collected.
    """

    max_reply_bytes = 2**62

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str] | None = None
    ) -> None:
        self.busy = False
        self._cause = ""
        # Ctrl-C must not reach it, so that a server can finish the calls in flight.
        self._popen = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._requests = cast(IO[bytes], self._popen.stdin)
        self._replies = cast(IO[bytes], self._popen.stdout)
        self._watchdog = _watchdog_of(os.getpid())
        self.end = weakref.finalize(self, _end, self._popen)

    @abc.abstractmethod
    def exceeded_limit(self) -> str:
        """Return why the process must be killed, or "". The watchdog's thread calls this."""

    @property
    def dead(self) -> bool:
        return self._popen.poll() is not None

    def ask(self, request: bytes) -> bytes:
        """Return the reply to `request`, or raise `ChildLostError`."""
        self.busy = True
        self._watchdog.watch(self)
        try:
            write_message(self._requests, request)
            return read_message(self._replies, self.max_reply_bytes)
        except (EOFError, OSError):
            raise ChildLostError(self._cause_of_death()) from None
        finally:
            self.busy = False

    def kill(self, cause: str) -> None:
        """Make the call that is under way, and all later ones, fail. Any thread may do this."""
        self._cause = self._cause or cause
        self._kill()

    def _kill(self) -> None:
        self._popen.kill()

    def _cause_of_death(self) -> str:
        try:
            status = self._popen.wait(timeout=1)
        except subprocess.TimeoutExpired:
            self.kill("broke its connection")
        if self._cause:
            return self._cause
        if status < 0:
            return f"crashed: {signal.strsignal(-status)}"
        return f"crashed: {status:#x}" if status >= _WINDOWS_FAULTS else self._exited(status)

    def _exited(self, code: int) -> str:
        return f"exited with status {code}"


def write_message(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(HEADER_BYTES))
    pipe.write(message)
    pipe.flush()


def read_message(pipe: IO[bytes], max_bytes: int = Child.max_reply_bytes) -> bytes:
    """Return the next message, or raise `EOFError` if no whole one of a fair size comes."""
    size = int.from_bytes(pipe.read(HEADER_BYTES))
    if not 0 < size <= max_bytes or len(message := pipe.read(size)) < size:
        raise EOFError
    return message


class _Watchdog:
    """Kills a child that exceeds a limit, even in native code. It sleeps while all are idle."""

    def __init__(self) -> None:
        self._children: set[Child] = set()  # These have had a call since they were last checked.
        self._needed = threading.Event()
        threading.Thread(target=self._run, name="watchdog", daemon=True).start()

    def watch(self, child: Child) -> None:
        self._children.add(child)
        if not self._needed.is_set():
            self._needed.set()

    def _run(self) -> None:
        while self._needed.wait():
            time.sleep(CHECK_SECONDS)
            self._needed.clear()
            self._check_all()

    def _check_all(self) -> None:
        for child in self._children.copy():
            self._children.discard(child)
            if child.busy:
                self.watch(child)
            with contextlib.suppress(psutil.Error, OSError, ValueError):  # It has just ended.
                if cause := child.exceeded_limit():
                    child.kill(cause)


@functools.cache
def _watchdog_of(pid: int) -> _Watchdog:
    """Each process has its own, since a fork copies no thread."""
    return _Watchdog()


def _end(popen: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(OSError), popen:  # Leaving the block closes the pipes and waits.
        popen.kill()
