"""A child process that runs a plug-in, and that starts again after it has died."""

import mmap
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple

from leafpool_search.errors import GameError, InvalidInputError, LeafpoolError

NO_ROOT = -1
MARK_BYTES = 8
OUT_OF_MEMORY = 71  # an exit status
STDERR = 2
_MAIN = "from leafpool_search.plugin.host import main; main()"


@dataclass(frozen=True)
class WorkerLimits:
    """The time and memory that a worker may use. One that exceeds either is ended."""

    seconds: float = 10.0  # for one step of one search, or to read one position
    memory_mb: int = 2048  # on Linux

    def __post_init__(self) -> None:
        for field, value in vars(self).items():
            if not value > 0:  # NaN fails too
                raise InvalidInputError(f"{field}: {value} is not above 0")


class RulesSpec(NamedTuple):
    """The `Rules` class that a worker instantiates, and the arguments of its constructor."""

    target: str  # module:Class
    arguments: tuple[str, ...] = ()


class WorkerLostError(GameError):
    """The worker died during a call. The message says how."""

    def __init__(self, cause: str, root: int) -> None:
        super().__init__(cause)
        self.root = root  # the root that the worker was working on, or NO_ROOT


class Worker:
    """A proxy for a `Host` in another process. Any thread may call it, one at a time."""

    def __init__(self, spec: RulesSpec, limits: WorkerLimits) -> None:
        self.lock = threading.RLock()
        self.generation = 1  # goes up when the process ends, and all that it held is gone
        self._spec, self._limits = spec, limits
        self._process: _Process | None = _Process()
        self._has_rules = self._closed = False

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of the host, and return its result or raise its `LeafpoolError`."""
        with self.lock:
            if not self._has_rules:
                self._exchange("make_rules", self._spec, self._limits)
                self._has_rules = True
            return self._exchange(method, *arguments)

    def notice_death(self) -> None:
        """Clear away a process that was killed between calls, so that no call is blamed."""
        with self.lock:
            if self._process is not None and self._process.dead:
                self._stop()

    def close(self) -> None:
        """End the process for good. A call that is under way fails at once."""
        self._closed = True
        if (process := self._process) is not None:
            process.kill()
        self._stop()

    def _stop(self) -> None:
        with self.lock:
            if self._process is not None:
                self._process.end()
            self._process, self._has_rules = None, False
            self.generation += 1

    def _exchange(self, *request: Any) -> Any:
        if self._closed:
            raise GameError("the game has been closed")
        try:
            process = self._process = self._process or _Process()
        except OSError as error:  # such as a lack of memory or descriptors, which may pass
            raise GameError(f"cannot start a worker for {self._spec.target}: {error}") from None
        process.mark[0] = NO_ROOT
        try:
            process.connection.send_bytes(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
            reply = pickle.loads(process.connection.recv_bytes())
        except (EOFError, OSError):
            lost = WorkerLostError(self._cause(process.last_status()), process.mark[0])
            self._stop()
            raise lost from None
        except BaseException:  # an interrupt: the reply would be taken for the next call's
            self._stop()
            raise
        if isinstance(reply, LeafpoolError):
            raise reply
        return reply

    def _cause(self, status: int) -> str:
        if status == -signal.SIGALRM:
            return f"gave no answer within its limit of {self._limits.seconds:g} s"
        if status == OUT_OF_MEMORY:
            return f"ran out of its {self._limits.memory_mb} MB of memory"
        if status < 0:
            return f"crashed: {signal.strsignal(-status)}"
        return f"exited with status {status}"


class _Process:
    """A new interpreter, since a fork would copy the locks of gRPC's threads."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        # The current folder comes last, so that a plug-in there is found but hides nothing.
        path = os.pathsep.join([*sys.path, os.curdir])
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(MARK_BYTES)
            self.mark = open_mark(shared.fileno())
            descriptors = theirs.fileno(), shared.fileno()
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, *map(str, descriptors)],
                env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path},
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=STDERR,  # a plug-in's `print` must not spoil JSON or USI output
                start_new_session=True,  # Ctrl-C lets the server finish the calls in flight
            )
        self.end = weakref.finalize(self, _end, self._child, self.connection)

    @property
    def dead(self) -> bool:
        return self._child.poll() is not None

    def kill(self) -> None:
        self._child.kill()

    def last_status(self) -> int:
        """Return the exit status of a process that has closed its connection."""
        try:
            return self._child.wait(timeout=1)
        except subprocess.TimeoutExpired:
            return -signal.SIGKILL


def open_mark(descriptor: int) -> memoryview:
    """Map the shared number that says which root a worker is working on. It outlasts a crash."""
    return memoryview(mmap.mmap(descriptor, MARK_BYTES)).cast("q")


def _end(child: "subprocess.Popen[bytes]", connection: Connection) -> None:
    connection.close()
    child.kill()
    child.wait()
