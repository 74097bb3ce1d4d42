"""Tells whether a file has changed, without reading it."""

from pathlib import Path
from typing import NamedTuple


class Stamp(NamedTuple):
    size: int
    modified_ns: int
    # `cp -p` and `rsync -t` set the time above to an old one, but nothing can set this one back.
    changed_ns: int


def stamp(path: Path) -> Stamp | None:
    """Return None for a file that is missing or out of reach."""
    try:
        status = path.stat()
    except OSError:
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
