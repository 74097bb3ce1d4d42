"""Keeps what was converted or measured on disk, so that no later load does that work again."""

import contextlib
import functools
import hashlib
import importlib.metadata
import logging
import os
import platform
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from leafpool_search.compiled import cache_root

logger = logging.getLogger(__name__)

MAX_BYTES = 2**30  # a training run brings a new network every round
CHECKSUM_BYTES = hashlib.sha256().digest_size


def digest(pieces: Iterable[Any]) -> str:
    """Hash a series of strings and buffers."""
    total = hashlib.sha256()
    for piece in pieces:
        total.update(hashlib.sha256(piece.encode() if isinstance(piece, str) else piece).digest())
    return total.hexdigest()


def cached(key: object, make: Callable[[], bytes]) -> bytes:
    """Return what is stored under `key`, after making and storing it if need be."""
    if (content := read(key)) is None:
        write(key, content := make())
    return content


def read(key: object) -> bytes | None:
    """Return None for an entry that is missing or damaged. A key counts by its `repr`."""
    path = _path(key)
    try:
        with path.open("rb") as file:
            checksum, content = file.read(CHECKSUM_BYTES), file.read()
        os.utime(path)  # marks it as recently used
    except OSError:
        return None
    return content if hashlib.sha256(content).digest() == checksum else None


def write(key: object, content: bytes) -> None:
    """Store `content` whole, for its owner's eyes only. A model loads even if this fails."""
    path = _path(key)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.writelines([hashlib.sha256(content).digest(), content])
        os.replace(file.name, path)
        _evict(path.parent)
    except OSError as error:
        _warn_once(f"nothing can be cached in {path.parent}, so loads stay slow: {error.strerror}")


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("%s", message)


def _evict(folder: Path) -> None:
    """Delete the least recently used entries until the rest fit."""
    with contextlib.suppress(FileNotFoundError):  # another process is evicting too
        entries = [(path.stat(), path) for path in folder.iterdir()]
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if total + status.st_size > MAX_BYTES:
                path.unlink()
            else:
                total += status.st_size


def _path(key: object) -> Path:
    return cache_root() / "models" / digest([_software(), repr(key)])


@functools.cache
def _software() -> str:
    """An entry is valid only for the code that made it."""
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    versions = map(importlib.metadata.version, ("torch", "onnx", "onnxruntime", "onnxscript"))
    return digest([platform.machine(), *versions, *(source.read_bytes() for source in sources)])
