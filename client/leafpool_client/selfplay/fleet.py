"""Games from several servers at once. Each takes more seeds as it runs out, so none waits."""

import contextlib
import math
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from typing import TypeAlias

import grpc

from leafpool_client.client import Client
from leafpool_client.errors import ServiceError
from leafpool_client.played_settings import older_server_problem
from leafpool_client.selfplay.batches import GameBatch, read_batch
from leafpool_client.selfplay.errors import NoServerError, SelfPlayError
from leafpool_client.selfplay.inbox import Inbox
from leafpool_client.selfplay.ledger import Call, Ledger
from leafpool_client.selfplay.server_state import ServerState
from leafpool_client.v1 import leafpool_pb2 as pb

# A stream ends with a few long games, and the other one keeps the model busy meanwhile.
STREAMS_PER_SERVER = 2
# A call's last games fill no batch, so a stream doubles its calls until they last this long.
MIN_CALL_SECONDS, MAX_LISTS_PER_CALL = 10, 64
# Beyond either of these, gRPC's flow control slows the servers.
MAX_UNREAD_REPLIES = 1024
MAX_UNREAD_BYTES = 64 * 2**20
RETRY_SECONDS = 0.25
TICK_SECONDS = 0.2
PROGRESS_SECONDS = 0.25
STALL_SECONDS = 30.0
# Another server, or this one later, may play the games of a call that ends with one of these.
_SERVER_FAULTS = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.CANCELLED,  # by a server whose grace period has ended
    grpc.StatusCode.INTERNAL,  # such as a model that is out of memory
)

# These are batches of games, and None after each `TICK_SECONDS` without one.
Ticks: TypeAlias = Generator[GameBatch | None, None, None]


def play(
    servers: Mapping[str, Client],
    request: pb.SelfPlayRequest,
    seeds: Sequence[int],
    wait_seconds: float,
    stall_seconds: float = STALL_SECONDS,
) -> Generator[GameBatch, None, None]:
    """Yield exactly one game for each seed, in batches, from the `servers` by name.

    The games of a server that fails, or that makes no progress for `stall_seconds`, go to any
    other. The fleet gives up on a server when that has gone on for `wait_seconds`.
    """
    ticks = play_in_ticks(servers, request, seeds, wait_seconds, stall_seconds)
    with contextlib.closing(ticks):
        yield from filter(None, ticks)


def play_in_ticks(
    servers: Mapping[str, Client],
    request: pb.SelfPlayRequest,
    seeds: Sequence[int],
    wait_seconds: float,
    stall_seconds: float = STALL_SECONDS,
    stop: threading.Event | None = None,
) -> Ticks:
    """Do as `play` does, but never keep the reader waiting for longer than a tick.

    Once `stop` is set, or there is an error, the games that have come are the last to be yielded.
    """
    states = [ServerState(name, wait_seconds, stall_seconds) for name in servers]
    fleet = _Fleet(request, seeds, states)
    for state in states * STREAMS_PER_SERVER:
        threading.Thread(
            target=fleet.stream, args=(state, servers[state.name]), daemon=True
        ).start()
    missing = len(seeds)
    try:
        while missing and not fleet.error and not (stop and stop.is_set()):
            began = time.monotonic()
            batch = fleet.inbox.get(TICK_SECONDS)
            # Only the reader's wait counts against a server, and no more of it than was asked
            # for, so neither backpressure nor a pause of this process looks like a stall.
            fleet.watch(min(time.monotonic() - began, TICK_SECONDS))
            missing -= len(batch or ())
            yield batch
    finally:
        rest = fleet.stop()
    yield from rest
    if fleet.error and (missing := missing - sum(map(len, rest))):
        if isinstance(fleet.error, NoServerError):
            raise NoServerError(f"no server is left for the last {missing} games: {fleet.error}")
        raise fleet.error


class _Fleet:
    """What the threads of the streams share with the reader of their games."""

    def __init__(
        self, request: pb.SelfPlayRequest, seeds: Sequence[int], servers: Sequence[ServerState]
    ) -> None:
        self.inbox: Inbox[GameBatch] = Inbox(MAX_UNREAD_REPLIES, MAX_UNREAD_BYTES)
        self.error: Exception | None = None  # This ends the run.
        self._request, self._servers = request, servers
        self._ledger = Ledger(seeds, request.parallel_games, len(servers) * STREAMS_PER_SERVER)
        self._lock = threading.Lock()  # It guards the ledger and the servers' states.
        self._stopped = threading.Event()

    def stream(self, server: ServerState, client: Client) -> None:
        """Make one call after another, until the fleet stops or leaves the server out."""
        lists = 1
        try:
            while call := self._next_call(server, lists):
                called_at = time.monotonic()
                if not self._make(call, server, client):
                    self._stopped.wait(RETRY_SECONDS)
                elif time.monotonic() - called_at < MIN_CALL_SECONDS:
                    lists = min(2 * lists, MAX_LISTS_PER_CALL)
        except Exception as error:
            with self._lock:
                if not self._stopped.is_set():
                    self.error = self.error or error

    def watch(self, seconds: float) -> None:
        """Count `seconds` against the silent servers, and end the run if all are lost."""
        with self._lock:
            for server in self._servers:
                has_calls = bool(self._ledger.calls_of(server.name))
                server.time_passed(seconds, has_calls, self._owed_by(server))
            if all(each.is_lost for each in self._servers):
                causes = (f"{each.name}: {each.problem}" for each in self._servers)
                self.error = self.error or NoServerError("; ".join(causes))

    def stop(self) -> list[GameBatch]:
        """Return the unread games. A thread ends with its next reply, or when its client closes."""
        with self._lock:
            self._stopped.set()
            return self.inbox.close()

    def _next_call(self, server: ServerState, lists: int) -> Call | None:
        while not (self._stopped.is_set() or server.left_out):
            with self._lock:
                failing = {each.name for each in self._servers if each.problem}
                if call := self._ledger.open(server.name, lists, failing):
                    return call
            self._stopped.wait(TICK_SECONDS)
        return None

    def _make(self, call: Call, server: ServerState, client: Client) -> bool:
        """Make the call and close it. Return whether it ended without a fault of the server."""
        try:
            self._read(call, server, client)
        except ServiceError as error:
            if error.code not in _SERVER_FAULTS:
                raise
            with self._lock:
                if not self._stopped.is_set():
                    server.failed(error, self._owed_by(server))
            return False
        finally:
            with self._lock:
                self._ledger.close(call)
        return True

    def _read(self, call: Call, server: ServerState, client: Client) -> None:
        with self._lock:
            unplayed, called_at = set(call.wanted), time.monotonic()
        if not unplayed:
            return
        with contextlib.closing(client.self_play(self._request_for(unplayed))) as replies:
            for reply in replies:
                batch = None if reply.progress else read_batch(reply, server.name)
                if batch and (problem := older_server_problem(self._request, reply, server.name)):
                    raise SelfPlayError(problem)
                seeds = batch.seeds() if batch else []
                left = len(unplayed) - len(seeds)
                unplayed.difference_update(seeds)
                if len(unplayed) != left:
                    raise SelfPlayError(f"{server.name} sent a game twice, or one not asked for")
                with self._lock:
                    server.answered(called_at, bool(batch))
                    if batch and (first := self._ledger.receive(call, seeds)):
                        batch = batch if len(first) == len(batch) else batch.only(first)
                        self.inbox.put(batch, batch.rows.get_total_buffer_size())
                    is_overtaken = unplayed and not call.wanted
                self.inbox.wait_for_room()
                if is_overtaken or self._stopped.is_set():
                    return
        if unplayed:
            raise SelfPlayError(f"{server.name} ended a call with {len(unplayed)} games unplayed")

    def _owed_by(self, server: ServerState) -> int:
        return sum(len(call.wanted) for call in self._ledger.calls_of(server.name))

    def _request_for(self, seeds: set[int]) -> pb.SelfPlayRequest:
        request = pb.SelfPlayRequest(
            seeds=sorted(seeds), columns=True, progress_seconds=PROGRESS_SECONDS
        )
        request.MergeFrom(self._request)
        if request.parallel_games > 0:
            request.parallel_games = math.ceil(request.parallel_games / STREAMS_PER_SERVER)
        return request
