"""The engine's C functions, and the program that calls them for one position.

Each search starts this file as a script, so it imports only the lightest of the standard library.
"""

from __future__ import annotations

import _thread
import ctypes
import marshal
import os
import sys
import time
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

AGENTS = 2
_HEADER_BYTES = 8  # as in plugin/child.py
_INTS = POINTER(c_int)
SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "GameInitialize": (None,),
    "AllCard": (c_char_p,),
    "AgentStart": (c_void_p,),
    "SearchBegin": (c_char_p, c_void_p, c_char_p, c_int, *[_INTS] * 6, c_int),
    "SearchStep": (c_char_p, c_void_p, c_int64, _INTS, c_int),
    "SearchRelease": (None, c_void_p, c_int64),
    "SearchEnd": (None, c_void_p),
}


def load_library(path: str) -> Any:
    library = ctypes.CDLL(path)
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    library.GameInitialize()
    return library


def c_ints(values: Sequence[int]) -> ctypes.Array[c_int]:
    array = (c_int * len(values))()
    array[:] = list(values)
    return array


def serve(path: str) -> None:
    """Make the calls of each request, and reply with the last result, until stdin closes.

    A request with no calls asks for the process id.
    """
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The library may print.
    library = load_library(path)
    agents = [library.AgentStart() for _ in range(AGENTS)]
    started = [0.0]  # This is the CPU time at the last request.
    _thread.start_new_thread(_exit_when_spinning, (started,))
    while size := int.from_bytes(requests.read(_HEADER_BYTES)):
        started[0], reply = time.process_time(), b"%d" % os.getpid()
        for name, agent, *given in marshal.loads(requests.read(size)):
            arguments = [c_ints(each) if type(each) is list else each for each in given]
            reply = getattr(library, name)(agents[agent], *arguments)
        replies.write(len(reply).to_bytes(_HEADER_BYTES) + reply)
        replies.flush()


def _exit_when_spinning(started: list[float]) -> None:
    """The worker kills a process that is stuck much sooner, unless the worker has gone."""
    while time.process_time() < started[0] + 2:
        time.sleep(1)
    os._exit(1)


if __name__ == "__main__":
    serve(sys.argv[1])
