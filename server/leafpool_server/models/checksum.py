"""The header of a safetensors file, and the checksum in it. This module does not import torch."""

import hashlib
import json
from pathlib import Path
from typing import Any

from leafpool_server.models.base import ModelError

KEY = "data_sha256"  # in the metadata
HEADER_START = 8  # after the header's length
MAX_HEADER_BYTES = 100_000_000  # This is the format's own limit.


def with_checksum(file: bytes) -> bytes:
    """Return `file` with the checksum of its tensors, and with its header in a fixed order.

    Safetensors orders the metadata at random, which would give one network many versions.
    """
    header = _header(file)
    header["__metadata__"][KEY] = _checksum(file)
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()
    text += b" " * (-len(text) % HEADER_START)  # This keeps the tensors aligned.
    return len(text).to_bytes(HEADER_START, "little") + text + file[_header_end(file) :]


def verify(file: bytes) -> None:
    """Refuse a file that has a checksum and does not match it."""
    if (expected := metadata(file).get(KEY)) is not None and expected != _checksum(file):
        raise ModelError(f"the weights do not match the checksum {KEY}: half copied, or damaged")


def has_checksum(path: Path) -> bool:
    """Say whether loading `path` would prove it whole. Only its header is read."""
    with path.open("rb") as file:
        start = file.read(HEADER_START)
        start += file.read(min(_header_end(start), MAX_HEADER_BYTES))
    try:
        return metadata(start).get(KEY) is not None
    except (ValueError, AttributeError, RecursionError):  # The header is damaged.
        return False


def metadata(file: bytes) -> dict[str, str]:
    return _header(file).get("__metadata__") or {}


def _header(file: bytes) -> Any:
    return json.loads(file[HEADER_START : _header_end(file)])


def _header_end(file: bytes) -> int:
    return HEADER_START + int.from_bytes(file[:HEADER_START], "little")


def _checksum(file: bytes) -> str:
    return hashlib.sha256(memoryview(file)[_header_end(file) :]).hexdigest()
