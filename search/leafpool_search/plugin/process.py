"""A child process that runs a plug-in, and that starts again after it has died."""

import os
import pickle
import sys
import threading
import weakref
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil

from leafpool_search.arrays import physical_memory
from leafpool_search.errors import GameError, InvalidInputError, LeafpoolError
from leafpool_search.plugin import status
from leafpool_search.plugin.child import Child, ChildLostError

MAX_WORKERS, MAX_DEFAULT_WORKERS = 64, 6  # One process can seldom keep more than six busy.
OUT_OF_MEMORY = 71  # an exit status
_MAIN = "from leafpool_search.plugin.host import main; main()"


@dataclass(frozen=True)
class WorkerLimits:
    """How many workers step a game, and the time and memory beyond which one is ended."""

    seconds: float = 10.0  # for one step of one search, or to read one position
    memory_mb: int = 2048  # of resident memory
    workers: int | None = None  # None suits the machine.

    def __post_init__(self) -> None:
        for field in ("seconds", "memory_mb"):
            if not (value := getattr(self, field)) > 0:  # NaN fails too
                raise InvalidInputError(f"{field}: {value} is not above 0")
        if self.workers not in (None, *range(1, MAX_WORKERS + 1)):
            raise InvalidInputError(
                f"workers: {self.workers!r} is not a whole number from 1 to {MAX_WORKERS}"
            )

    def worker_count(self, cores: int | None = None, memory_bytes: int | None = None) -> int:
        """Return `workers`, or else as many as half of the memory and all cores but one hold."""
        fitting = (memory_bytes or physical_memory()) / 2**20 / 2 / self.memory_mb
        cores = cores or os.cpu_count() or 1
        return int(self.workers or max(1, min(cores - 1, fitting, MAX_DEFAULT_WORKERS)))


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
        self._process: _Process | None = None
        self._has_rules = self._closed = False

    def start(self) -> "_Process":
        """Return the process, which starts now if it is not running. A call does this too."""
        try:
            self._process = self._process or _Process(self._limits)
        except OSError as error:  # such as a lack of memory or descriptors, which may pass
            raise GameError(f"cannot start a worker for {self._spec.target}: {error}") from None
        return self._process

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
            process.kill("was closed")
        self._stop()

    def _stop(self) -> None:
        with self.lock:
            if self._process is not None:
                self._process.close()
            self._process, self._has_rules = None, False
            self.generation += 1

    def _exchange(self, *request: Any) -> Any:
        if self._closed:
            raise GameError("the game has been closed")
        process = self.start()
        process.status[status.ROOT] = status.NO_ROOT
        try:
            reply = pickle.loads(process.ask(pickle.dumps(request, pickle.HIGHEST_PROTOCOL)))
        except ChildLostError as error:
            lost = WorkerLostError(str(error), process.status[status.ROOT])
            self._stop()
            raise lost from None
        except BaseException:  # an interrupt: the reply would be taken for the next call's
            self._stop()
            raise
        if isinstance(reply, LeafpoolError):
            raise reply
        return reply


class _Process(Child):
    def __init__(self, limits: WorkerLimits) -> None:
        self._limits = limits
        self._measured: psutil.Process | None = None
        status_file = status.new_status_file()
        self.status = status.open_status(status_file)
        self._remove_status = weakref.finalize(self, _remove, self.status, status_file)
        # The current folder comes last, so that a plug-in there is found but hides nothing.
        path = os.pathsep.join([*sys.path, os.curdir])
        super().__init__(
            [sys.executable, "-P", "-c", _MAIN, status_file],
            {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path},
        )

    def close(self) -> None:
        self.end()
        self._remove_status()

    def exceeded_limit(self) -> str:
        if status.is_overdue(self.status):
            return f"gave no answer within its limit of {self._limits.seconds:g} s"
        # The worker tells its own id, since on Windows the child may be only its launcher.
        if pid := self.status[status.PID]:
            self._measured = self._measured or psutil.Process(pid)
            if self._measured.memory_info().rss > self._limits.memory_mb << 20:
                return self._exited(OUT_OF_MEMORY)
        return ""

    def _exited(self, code: int) -> str:
        if code == OUT_OF_MEMORY:
            return f"ran out of its {self._limits.memory_mb} MB of memory"
        return super()._exited(code)


def _remove(shared: memoryview, path: str) -> None:
    shared.release()
    status.remove_status_file(path)
