"""Carries a `SelfPlay` call over to another server, for both clients."""

import collections
import time

import grpc

from leafpool_client import errors
from leafpool_client.played_settings import older_server_problem
from leafpool_client.v1 import leafpool_pb2 as pb


class UnplayedGames:
    """gRPC retries no stream that has had a reply, so this asks again for the missing games."""

    def __init__(self, request: pb.SelfPlayRequest, timeout: float | None) -> None:
        self.wants_call = True
        self._request = request
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._received = collections.Counter[int]()  # These are the seeds of the current call.

    @property
    def seconds_left(self) -> float | None:
        return None if self._deadline is None else self._deadline - time.monotonic()

    def next_request(self) -> pb.SelfPlayRequest:
        self.wants_call = False
        self._received.clear()
        return self._request

    def receive(self, reply: pb.SelfPlayResponse) -> pb.SelfPlayResponse:
        if not self._request.columns:  # Whoever decodes the columns checks them, and resumes.
            if problem := older_server_problem(self._request, reply):
                raise errors.from_status(grpc.StatusCode.UNIMPLEMENTED, problem)
            self._received[reply.seed] += 1
        return reply

    def fail(self, cause: grpc.RpcError) -> None:
        """Raise the error of the current call, unless it gave games and then lost its server."""
        error = errors.from_rpc_error(cause)
        if not (self._received and isinstance(error, errors.UnavailableError)):
            raise error from None
        missing = collections.Counter(self._request.seeds) - self._received
        rest = pb.SelfPlayRequest()
        rest.CopyFrom(self._request)
        rest.seeds[:] = missing.elements()
        self._request, self.wants_call = rest, bool(missing)
