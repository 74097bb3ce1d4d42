"""A server's log outlives a disk that was full for a while."""

import logging
import os

from leafpool_server.logs import RationedHandler
from support.server import eventually


def test_the_log_goes_on_after_a_write_has_failed(tmp_path):
    path = tmp_path / "log"
    path.touch()
    with path.open() as unwritable, path.open("w") as writable:
        handler = RationedHandler(unwritable.fileno())
        handler.handle(logging.makeLogRecord({"msg": "lost"}))
        handler.flush()
        os.dup2(writable.fileno(), unwritable.fileno())
        handler.handle(logging.makeLogRecord({"msg": "written"}))
        eventually(lambda: path.read_text().endswith("written\n"), timeout=10)
