"""The numbers that a worker shares with its server, which outlast a crash."""

import contextlib
import mmap
import os
import tempfile
import time

# These are the worker's process id, the root that it works on, and when its step must end.
PID, ROOT, DEADLINE = range(3)
NO_ROOT, NO_DEADLINE = -1, 0
_BYTES = 3 * 8


def new_status_file() -> str:
    descriptor, path = tempfile.mkstemp(prefix="leafpool-worker-")
    with open(descriptor, "wb") as file:
        file.write(bytes(_BYTES))
    return path


def open_status(path: str) -> memoryview:
    with open(path, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), _BYTES)).cast("q")


def remove_status_file(path: str) -> None:
    """Both sides try this, since Windows removes no file that is still mapped."""
    with contextlib.suppress(OSError):
        os.unlink(path)


def is_overdue(status: memoryview, grace_seconds: float = 0) -> bool:
    now = time.monotonic_ns()  # If this came second, the step could have ended in time.
    return NO_DEADLINE < status[DEADLINE] < now - grace_seconds * 1e9
