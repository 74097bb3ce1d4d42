"""Games from several servers at once. Each takes more seeds as it runs out, so none waits."""

import contextlib
import itertools
import logging
import math
import queue
import threading
import time
from collections.abc import Generator, Mapping, Sequence

import grpc

from leafpool_client.client import Client
from leafpool_client.errors import ServiceError
from leafpool_client.selfplay.batches import GameBatch, read_batch
from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.inbox import Inbox
from leafpool_client.v1 import leafpool_pb2 as pb

logger = logging.getLogger(__name__)

# A stream ends with a few long games, and the other one keeps the model busy meanwhile.
STREAMS_PER_SERVER = 2
SEEDS_PER_LIST = 1024
# A call's last games fill no batch, so a stream doubles its calls until they last this long.
MIN_CALL_SECONDS, MAX_LISTS_PER_CALL = 10, 64
# Beyond either of these, gRPC's flow control slows the servers.
MAX_UNREAD_REPLIES = 1024
MAX_UNREAD_BYTES = 64 * 2**20
RETRY_SECONDS = 0.25
_PASSING = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.CANCELLED,  # by a server whose grace period has ended
)


class _ServerLostError(Exception):
    """One stream has given up on its server."""


def play(
    servers: Mapping[str, Client],
    request: pb.SelfPlayRequest,
    seeds: Sequence[int],
    wait_seconds: float,
) -> Generator[GameBatch, None, None]:
    """Yield exactly one game for each seed, in batches, from the `servers` by name.

    The games that a server loses go to any other. One that fails for `wait_seconds` is left out.
    """
    streams = [server for server in servers.items() for _ in range(STREAMS_PER_SERVER)]
    fleet = _Fleet(request, wait_seconds, len(streams))
    size = min(max(SEEDS_PER_LIST, request.parallel_games), math.ceil(len(seeds) / len(streams)))
    for first in range(0, len(seeds), size or 1):
        fleet.seed_lists.put(seeds[first : first + size])
    for name, client in streams:
        threading.Thread(target=fleet.stream, args=(name, client), daemon=True).start()
    try:
        missing, lost = len(seeds), itertools.count(1)
        while missing:
            news = fleet.news.get()
            if not isinstance(news, Exception):
                missing -= len(news)
                yield news
            elif not isinstance(news, _ServerLostError):
                raise news
            elif next(lost) == len(streams):
                raise SelfPlayError(f"no server is left for the last {missing} games: {news}")
    finally:
        fleet.stop()


class _Fleet:
    """What the threads of the streams share with the reader of their games."""

    def __init__(self, request: pb.SelfPlayRequest, wait_seconds: float, streams: int) -> None:
        self.seed_lists: queue.SimpleQueue[Sequence[int] | None] = queue.SimpleQueue()
        self.news: Inbox[GameBatch | Exception] = Inbox(MAX_UNREAD_REPLIES, MAX_UNREAD_BYTES)
        self._request, self._wait_seconds, self._streams = request, wait_seconds, streams
        self._stopped = threading.Event()

    def stream(self, name: str, client: Client) -> None:
        try:
            self._take_seeds(name, client)
        except Exception as error:
            self.news.put(error)

    def stop(self) -> None:
        """A thread that waits for a game ends when that comes, or when its client closes."""
        self._stopped.set()
        for _ in range(self._streams):
            self.seed_lists.put(None)
        self.news.close()

    def _take_seeds(self, name: str, client: Client) -> None:
        failing_since, lists = None, 1
        while (seeds := self._next_seeds(lists)) and not self._stopped.is_set():
            unplayed, called_at = set(seeds), time.monotonic()
            try:
                with contextlib.closing(client.self_play(self._call(seeds))) as replies:
                    for reply in replies:
                        if self._stopped.is_set():
                            return
                        batch = read_batch(reply, name)
                        left = len(unplayed) - len(batch)
                        unplayed.difference_update(batch.seeds())
                        if len(unplayed) != left:
                            raise SelfPlayError(f"{name} sent a game twice, or one not asked for")
                        failing_since = None
                        self.news.put(batch, batch.rows.get_total_buffer_size())
                if unplayed:
                    raise SelfPlayError(f"{name} ended a call with {len(unplayed)} games unplayed")
                if time.monotonic() - called_at < MIN_CALL_SECONDS:
                    lists = min(2 * lists, MAX_LISTS_PER_CALL)
            except ServiceError as error:
                if error.code not in _PASSING or self._stopped.is_set():
                    raise
                if unplayed:
                    self.seed_lists.put(sorted(unplayed))
                if failing_since is None:
                    failing_since = time.monotonic()
                    logger.warning("%s has left %d games unplayed: %s", name, len(unplayed), error)
                if time.monotonic() - failing_since >= self._wait_seconds:
                    raise _ServerLostError(f"{name} is not available: {error}") from None
                self._stopped.wait(RETRY_SECONDS)

    def _next_seeds(self, lists: int) -> list[int]:
        """Wait for a list of seeds, and add up to so many in all, but leave others their part."""
        seeds = list(self.seed_lists.get() or ())
        with contextlib.suppress(queue.Empty):
            for _ in range(min(lists - 1, self.seed_lists.qsize() // self._streams)):
                if (more := self.seed_lists.get_nowait()) is None:
                    self.seed_lists.put(None)  # It is meant to stop another stream.
                    break
                seeds += more
        return seeds

    def _call(self, seeds: Sequence[int]) -> pb.SelfPlayRequest:
        call = pb.SelfPlayRequest(seeds=seeds, columns=True)
        call.MergeFrom(self._request)
        if call.parallel_games > 0:
            call.parallel_games = math.ceil(call.parallel_games / STREAMS_PER_SERVER)
        return call
