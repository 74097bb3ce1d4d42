"""Files that appear whole or not at all."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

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


def _replace(source: Path, target: Path) -> None:
    """Wait for readers such as a virus scanner, since Windows renames no file that is open."""
    deadline = time.monotonic() + REPLACE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.05)
    return os.replace(source, target)
