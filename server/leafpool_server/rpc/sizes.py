"""Refuses a request that is too large to parse, or to answer, before that work is done."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from leafpool_client.connection import MAX_MESSAGE_BYTES
from leafpool_search import InvalidInputError, Position
from leafpool_search.core.game import MAX_MOVES
from leafpool_server.settings import MEGABYTE

MAX_BATCH_SEARCHES = 4096
MAX_EVALUATE_ROWS = 16384
MAX_GAMES = 1_000_000
MAX_STARTS = 100_000
# The entries that a field may have, by its name. No other field has a use for more than the last.
MAX_ENTRIES = {
    "requests": MAX_BATCH_SEARCHES,
    "positions": MAX_EVALUATE_ROWS,
    "moves": MAX_MOVES,
    "seeds": MAX_GAMES,
    "starts": MAX_STARTS,
}
MAX_OTHER_ENTRIES = 1024
# Parsing takes up to 30 times a message's size, so one that is smaller than this is not counted.
MIN_COUNTED_BYTES = MEGABYTE
TYPICAL_NAME_BYTES = 8

# These are the wire types of protobuf's encoding, and the sizes of those that are fixed.
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MORE = 0x80  # This bit is set in each byte of a varint but its last.


def require_entry_counts(data: memoryview, kind: Any, path: str = "") -> None:
    """Count the entries of each field in a serialized request, and stop at one that has too many.

    `kind` is the message's descriptor. Protobuf's parser has no such limit, and holds the GIL while
    it builds millions of entries.
    """
    if len(data) < MIN_COUNTED_BYTES:
        return
    counts = collections.Counter[str]()
    for number, content in _fields(data):
        field = kind.fields_by_number.get(number)
        name = field.name if field else "unknown fields"
        is_packed = field and field.type in (field.TYPE_INT64, field.TYPE_UINT64) and content
        counts[name] += int((np.asarray(content) < _MORE).sum()) if is_packed else 1
        if counts[name] > (limit := MAX_ENTRIES.get(name, MAX_OTHER_ENTRIES)):
            raise InvalidInputError(f"{path}{name}: their number is over the limit of {limit}")
        if field and field.message_type and content:
            place = f"[{counts[name] - 1}]" if name in MAX_ENTRIES else ""
            require_entry_counts(content, field.message_type, f"{path}{name}{place}.")


def require_sendable(size: int) -> None:
    """Refuse a reply of `size` bytes if it is too large, with a status that is not retried."""
    if size > MAX_MESSAGE_BYTES:
        raise InvalidInputError(
            f"the reply would be over the limit of {MAX_MESSAGE_BYTES // MEGABYTE} MiB "
            "for a message; ask for less in one call"
        )


def require_sendable_actions(positions: Sequence[Position], action_bytes: int) -> None:
    """Check a reply that takes `action_bytes`, and the name, for each action of `positions`.

    Listing actions takes time, so it ends once the positions that are left are likely to fit.
    """
    widest = [each.game.max_legal_actions for each in positions]
    size, left = 0, sum(widest)
    for position, actions in zip(positions, widest, strict=True):
        if size + left * (action_bytes + TYPICAL_NAME_BYTES) <= MAX_MESSAGE_BYTES:
            return
        names = position.game.legal_actions(position)
        size += len("".join(names)) + len(names) * action_bytes
        left -= actions
        require_sendable(size)


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview | None]]:
    """Yield the number of each field, with its content if that is delimited by a length."""
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        number, wire_type = divmod(tag, 8)
        content = None
        if wire_type == _DELIMITED:
            size, at = _varint(data, at)
            content, at = data[at : at + size], at + size
        elif wire_type == _VARINT:
            _, at = _varint(data, at)
        elif wire_type in _FIXED_BYTES:
            at += _FIXED_BYTES[wire_type]
        else:
            raise DecodeError
        yield number, content


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """Return the number that begins at `start`, and the place after it."""
    value = 0
    for place, byte in enumerate(data[start : start + 10]):
        value |= (byte & ~_MORE) << 7 * place
        if byte < _MORE:
            return value, start + place + 1
    raise DecodeError
