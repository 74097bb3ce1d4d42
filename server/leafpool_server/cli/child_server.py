"""A server in a child process, which ends when its parent does, however that ends.

Unlike one on a thread, it can run beside others, can be started again, and shares neither the
GIL nor stdout with its client.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import IO

from leafpool_client.signals import STOP_SIGNALS
from leafpool_server.cli.errors import show_warnings
from leafpool_server.cli.stdio import take_stdin, take_stdout
from leafpool_server.settings import Settings, StartupError


@contextlib.contextmanager
def child_server(settings: Settings) -> Iterator[str]:
    """Yields the loopback address of a warm server, which stops with the block."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve_parent; serve_parent()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        _send(settings, child.stdin)
        try:
            address = pickle.load(child.stdout)
        except EOFError:
            raise StartupError(f"the server ended with status {child.wait()}") from None
        if isinstance(address, StartupError):
            raise address
        try:
            yield address
        finally:
            child.kill()  # A frozen one would not notice that its stdin has closed.


def serve_parent() -> None:
    """Read the settings from stdin, write the address to stdout, and serve until stdin closes."""
    # A terminal, `timeout` and systemd signal every process. The parent decides when this one ends.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    show_warnings()
    parent, answer = take_stdin(), take_stdout()
    settings = pickle.load(parent)
    watchdog = threading.Thread(target=_exit_with_parent, args=[parent])
    watchdog.start()
    try:
        from leafpool_server.server import embedded

        with embedded(settings) as address:
            _send(address, answer)
            watchdog.join()
    except StartupError as error:
        _send(error, answer)
    except Exception:
        traceback.print_exc()
    os._exit(1)


def _send(value: object, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe)
    pipe.flush()


def _exit_with_parent(parent: IO[bytes]) -> None:
    parent.read(1)
    os._exit(0)  # at once, even in the middle of compiling: a server has nothing to save
