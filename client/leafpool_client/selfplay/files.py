"""Files that appear whole or not at all, and folders that one process writes to."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import filelock

from leafpool_client.selfplay.errors import SelfPlayError

REPLACE_SECONDS = 5


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` when the block ends without an exception."""
    partial = path.with_name(f".{path.name}.partial")  # Arrow's readers skip hidden files
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the name without the data
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def try_lock(folder: Path) -> filelock.BaseFileLock | None:
    """Make `folder` if need be and return its lock, or None if another holds that."""
    lock = filelock.FileLock(folder / ".lock", timeout=0, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()  # The system releases it when the process ends.
    except filelock.Timeout:
        return None
    except OSError as error:
        raise SelfPlayError(f"cannot use {folder} as a folder: {error.strerror}") from None
    return lock


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder` until the block ends."""
    if not (lock := try_lock(folder)):
        raise SelfPlayError(f"another run is writing to {folder}")
    try:
        yield
    finally:
        lock.release()


def _replace(source: Path, target: Path) -> None:
    """Wait for readers such as a virus scanner, since Windows renames no file that is open."""
    deadline = time.monotonic() + REPLACE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.05)
    return os.replace(source, target)
