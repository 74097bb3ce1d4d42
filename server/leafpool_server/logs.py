"""The server's log: one record per line, bounded in rate, and never in a request's way.

A record's `extra={"fields": {...}}` become keys of their own. This module is light to import.
"""

import collections
import contextlib
import datetime
import enum
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

# For each kind of record, so that a flood of one kind hides no other.
BYTES_PER_SECOND = 4 * 1024
BURST_BYTES = 256 * 1024
MAX_UNWRITTEN_LINES = 4096
FLUSH_SECONDS = 1.0
STDERR = 2


class LogFormat(enum.StrEnum):
    TEXT = "text"
    JSON = "json"


def start_logging(level: str, style: LogFormat) -> None:
    """Send all that the process has to say to stderr, warnings and uncaught errors included."""
    handler = RationedHandler(STDERR)
    handler.setFormatter(JsonFormatter() if style is LogFormat.JSON else TextFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    # Not the root logger: at debug level numba logs every instruction that it compiles.
    logger = logging.getLogger("leafpool_server")
    logger.setLevel(level)
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_not_an_unsent_reply)
    logging.captureWarnings(True)
    sys.excepthook = lambda *error: logger.critical("the server has failed", exc_info=error)


def _is_not_an_unsent_reply(record: logging.LogRecord) -> bool:
    """gRPC logs an error if a call ends just as it sends the reply, which is no one's fault."""
    return not (record.exc_info and str(record.exc_info[1]).startswith('Failed "execute_batch"'))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _timestamp(record),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return _json(entry)


class TextFormatter(logging.Formatter):
    """Only a record's first line starts at the margin, whatever text a client has put in it."""

    def format(self, record: logging.LogRecord) -> str:
        words = [_timestamp(record), record.levelname, _escaped(record.getMessage())]
        words += (f"{key}={_json(value)}" for key, value in _fields(record).items())
        traceback = self.formatException(record.exc_info).split("\n") if record.exc_info else []
        return "\n    ".join([" ".join(words), *map(_escaped, traceback)])


@dataclass
class _Ration:
    checked_at: float
    bytes_left: float = BURST_BYTES
    dropped: int = 0


class RationedHandler(logging.Handler):
    """Drops records that come too fast, and counts them in the next one of their kind.

    A thread does the writing, so a reader that stalls cannot stall the server.
    """

    def __init__(self, descriptor: int, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._descriptor, self._clock = descriptor, clock
        self._rations: dict[Hashable, _Ration] = {}
        self._unwritten: collections.deque[bytes] = collections.deque()
        self._changed = threading.Condition()
        threading.Thread(target=self._write_lines, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        ration = self._ration((record.pathname, record.lineno, getattr(record, "kind", None)))
        if ration.bytes_left <= 0 or len(self._unwritten) >= MAX_UNWRITTEN_LINES:
            ration.dropped += 1
            return
        record.dropped, ration.dropped = ration.dropped, 0
        line = f"{self.format(record)}\n".encode()
        ration.bytes_left -= len(line)
        with self._changed:
            self._unwritten.append(line)
            self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unwritten, FLUSH_SECONDS)

    def _ration(self, kind: Hashable) -> _Ration:
        now = self._clock()
        ration = self._rations.setdefault(kind, _Ration(now))
        earned = (now - ration.checked_at) * BYTES_PER_SECOND
        ration.bytes_left, ration.checked_at = min(BURST_BYTES, ration.bytes_left + earned), now
        return ration

    def _write_lines(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unwritten)
            rest = self._unwritten[0]
            with contextlib.suppress(OSError):  # a full disk costs this line, not all later ones
                while rest:  # not `sys.stderr`, whose lock a stalled thread would hold at exit
                    rest = rest[os.write(self._descriptor, rest) :]
            with self._changed:
                self._unwritten.popleft()
                self._changed.notify_all()


def _fields(record: logging.LogRecord) -> Mapping[str, Any]:
    fields: Mapping[str, Any] = getattr(record, "fields", {})
    dropped = getattr(record, "dropped", 0)
    return {**fields, "dropped_before": dropped} if dropped else fields


def _timestamp(record: logging.LogRecord) -> str:
    moment = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _json(value: object) -> str:
    """A field may be a function, which is called only if its record is written."""
    return json.dumps(value, separators=(",", ":"), default=lambda later: later())


def _escaped(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
