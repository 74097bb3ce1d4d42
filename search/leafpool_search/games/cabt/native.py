"""The engine's C functions, and the program that calls them for one position at a time.

An engine's process runs this file as a script, so it imports only the lightest of the standard
library, and reads the little that a playout needs straight from the engine's text.
"""

from __future__ import annotations

import _thread
import ctypes
import marshal
import os
import signal
import sys
import time
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import IO, Any

AGENTS = 2
MAX_OPTIONS = 512  # Listing the selections of more could hold up a worker that others share.
MAX_PLAYOUT_STEPS = 24  # Some abilities can be used for ever.
IDLE_SECONDS = 10  # A process that gets no position for so long ends.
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


class Session:
    """The search calls of one position. The first argument of each is the number of an agent."""

    def __init__(self, library: Any) -> None:
        self._library, self._agents = library, [library.AgentStart() for _ in range(AGENTS)]
        # A step reads as many of these as it selects.
        self._indices, self._first_indices = (c_ints(range(MAX_OPTIONS)) for _ in range(2))

    def run(self, calls: Sequence[tuple[Any, ...]]) -> list[bytes]:
        """Make the calls, each a method's name and its arguments, and return their replies."""
        replies = [getattr(self, name)(self._agents[agent], *rest) for name, agent, *rest in calls]
        return [reply for reply in replies if reply is not None]

    def begin(self, agent: int, blob: bytes, piles: Sequence[Sequence[int]]) -> Any:
        return self._library.SearchBegin(agent, blob, len(blob), *map(c_ints, piles), 0)

    def step(self, agent: int, search_id: int, indices: Sequence[int]) -> Any:
        self._indices[: len(indices)] = indices  # type: ignore[call-overload]
        return self._library.SearchStep(agent, search_id, self._indices, len(indices))

    def play_out(self, agent: int, search_id: int, count: int, turn: int) -> bytes:
        """Take the first options, `count` at first, until `turn` is over. No new state is kept.

        The engine lists what develops the board first, then the attacks, and ending the turn last.
        """
        library, going_on = self._library, b'"current":{"turn":%d,' % turn
        reply, passed = b"", []
        for _ in range(MAX_PLAYOUT_STEPS):
            count = max(0, min(count, MAX_OPTIONS))
            reply = library.SearchStep(agent, search_id, self._first_indices, count)
            if (search_id := _number(reply, reply.rfind(b'"searchId":'))) < 0:
                break
            passed.append(search_id)
            if going_on not in reply or b'"result":-1' not in reply:
                break
            count = _number(reply, reply.find(b'"maxCount":'))
        self.release(agent, passed)
        return reply

    def release(self, agent: int, search_ids: Sequence[int]) -> None:
        for search_id in search_ids:
            self._library.SearchRelease(agent, search_id)

    def end(self, agent: int) -> None:
        self._library.SearchEnd(agent)


def _number(text: bytes, key_at: int) -> int:
    """Return the whole number of the key that starts at `key_at`, or -1 if there is none."""
    digits = text[key_at : key_at + 32].partition(b":")[2].partition(b",")[0].rstrip(b"}")
    return int(digits) if key_at >= 0 and digits.isdigit() else -1


def serve(path: str) -> None:
    """Serve each position in a fork of this process, or only one where there is no fork.

    A fork costs a small part of a start, and whatever a position damages ends with it.
    """
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The library may print.
    session = Session(load_library(path))
    if sys.platform != "win32":
        while pid := os.fork():
            if (status := os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])) < 0:
                os.kill(os.getpid(), -status)  # This shows the caller how the fork died.
            if status:
                os._exit(status)
        signal.alarm(IDLE_SECONDS)
        sys.stdin.buffer.peek()  # type: ignore[union-attr]
        signal.alarm(0)
    os._exit(_serve_position(session, sys.stdin.buffer, replies))


def _serve_position(session: Session, requests: IO[bytes], replies: IO[bytes]) -> int:
    """Answer requests, and return an exit status, which is 0 unless the caller has gone.

    The first and the last request have no calls, and their reply is the process id. Other
    replies are C strings, so a zero byte can divide them.
    """
    served = [0]
    _thread.start_new_thread(_exit_when_spinning, (served,))
    while size := int.from_bytes(requests.read(_HEADER_BYTES)):
        calls = marshal.loads(requests.read(size))
        reply = b"\0".join(session.run(calls)) if calls else b"%d" % os.getpid()
        replies.write(len(reply).to_bytes(_HEADER_BYTES) + reply)
        replies.flush()
        if served[0] and not calls:
            return 0
        served[0] += 1
    return 1


def _exit_when_spinning(served: list[int]) -> None:
    """The worker kills a process that is stuck much sooner, unless the worker has gone."""
    count, since = 0, 0.0
    while time.process_time() < since + 2:
        time.sleep(1)
        if count != served[0]:
            count, since = served[0], time.process_time()
    os._exit(1)


if __name__ == "__main__":
    serve(sys.argv[1])
