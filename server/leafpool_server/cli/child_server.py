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

from leafpool_server.cli.errors import show_warnings
from leafpool_server.settings import Settings, StartupError


@contextlib.contextmanager
def child_server(settings: Settings) -> Iterator[str]:
    """Yields the loopback address of a warm server, which stops with the block."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve_parent; serve_parent()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        pickle.dump(settings, child.stdin)
        child.stdin.flush()
        try:
            address = pickle.load(child.stdout)
        except EOFError:
            raise StartupError(f"the server ended with status {child.wait()}") from None
        if isinstance(address, StartupError):
            raise address
        yield address


def serve_parent() -> None:
    """Read the settings from stdin, write the address to stdout, and serve until stdin closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    show_warnings()
    settings = pickle.load(sys.stdin.buffer)
    answer = os.fdopen(os.dup(sys.stdout.fileno()), "wb", buffering=0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # libraries print as they please
    watchdog = threading.Thread(target=_exit_with_parent)
    watchdog.start()
    try:
        from leafpool_server.server import embedded

        with embedded(settings) as address:
            pickle.dump(address, answer)
            watchdog.join()
    except StartupError as error:
        pickle.dump(error, answer)
    except Exception:
        traceback.print_exc()
    os._exit(1)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)  # at once, even in the middle of compiling: a server has nothing to save
