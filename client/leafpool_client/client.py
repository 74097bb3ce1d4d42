"""The blocking client."""

import contextlib
import time
from collections.abc import Generator, Iterable, Sequence
from typing import Any, Self, TypeVar, Unpack

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from numpy.typing import ArrayLike

from leafpool_client import connection, errors, messages, tensors
from leafpool_client.analysis import Analysis
from leafpool_client.credentials import Credentials
from leafpool_client.hosted_game import HostedGame
from leafpool_client.messages import Moves
from leafpool_client.options import SearchOptions
from leafpool_client.unplayed import UnplayedGames
from leafpool_client.v1 import leafpool_pb2 as pb

_Reply = TypeVar("_Reply")


class Client:
    """Calls a Leafpool server. Threads may share one client.

    `target` is `HOST:PORT`, several of them to share the calls, or a channel that stays the
    caller's to close. `credentials` default to the environment's, except with a channel. Each
    `timeout` is in seconds, and a failed call raises a `ServiceError`.
    """

    def __init__(
        self,
        target: connection.Addresses | grpc.Channel = connection.DEFAULT_ADDRESS,
        credentials: Credentials | None = None,
    ) -> None:
        self._own_channel = None
        if not isinstance(target, grpc.Channel):
            credentials = credentials or Credentials.from_environment()
            target = self._own_channel = connection.open_channel(
                target, credentials, grpc.insecure_channel, grpc.secure_channel
            )
        self._service = connection.service_stub(target, credentials)
        self._health = health_pb2_grpc.HealthStub(target)

    def search(
        self,
        game: str | pb.SearchRequest,
        start: str = "",
        moves: Moves = (),
        *,
        timeout: float | None = None,
        **options: Unpack[SearchOptions],
    ) -> pb.SearchResponse:
        """Choose a move in the position after `moves` from `start`, or run a ready request."""
        request = messages.as_search_request(game, start, moves, options)
        return _call(self._service.Search, request, timeout)

    def search_batch(
        self, requests: Iterable[pb.SearchRequest], *, timeout: float | None = None
    ) -> list[pb.SearchResponse | errors.ServiceError]:
        """Run many searches in one call. A failed item's error is returned in its place."""
        request = pb.SearchBatchRequest(requests=requests)
        return messages.batch_results(_call(self._service.SearchBatch, request, timeout))

    def analyze(
        self,
        game: str | pb.SearchRequest,
        start: str = "",
        moves: Moves = (),
        *,
        progress_seconds: float | None = None,
        timeout: float | None = None,
        **options: Unpack[SearchOptions],
    ) -> Analysis:
        """Start a search that reports progress. With no budget or limit it runs until stopped."""
        request = messages.as_search_request(game, start, moves, options)
        return Analysis(self._service, messages.analyze_start(request, progress_seconds), timeout)

    def evaluate(
        self, positions: Iterable[pb.Position], *, model: str = "", timeout: float | None = None
    ) -> pb.EvaluateResponse:
        """The network's priors and value for positions of one game."""
        request = pb.EvaluateRequest(positions=positions, model=model)
        return _call(self._service.Evaluate, request, timeout)

    def evaluate_tensors(
        self, game: str, *inputs: ArrayLike, model: str = "", timeout: float | None = None
    ) -> tensors.TensorEvaluation:
        """Run `game`'s network on its inputs, each with the batch as its first axis."""
        request = tensors.tensor_request(game, inputs, model)
        return tensors.tensor_evaluation(_call(self._service.Evaluate, request, timeout))

    def inspect(
        self, game: str, start: str = "", moves: Moves = (), *, timeout: float | None = None
    ) -> pb.InspectResponse:
        """The legal actions, the mover and the outcome of a position."""
        request = pb.InspectRequest(position=messages.position(game, start, moves))
        return _call(self._service.Inspect, request, timeout)

    def describe(self, game: str, *, timeout: float | None = None) -> pb.InspectResponse:
        """The fields of `inspect` that depend on no position, such as whether the game is live."""
        request = pb.InspectRequest(position=messages.position(game), game_only=True)
        return _call(self._service.Inspect, request, timeout)

    def play(
        self,
        game: str,
        start: str = "",
        *,
        seed: int = 0,
        reveal_to: Sequence[int] = (),
        timeout: float | None = None,
    ) -> HostedGame:
        """Have the server host one live game, for as long as the result's `with` block lasts."""
        return HostedGame(self._service, messages.play_begin(game, start, seed, reveal_to), timeout)

    def self_play(
        self, request: pb.SelfPlayRequest, *, timeout: float | None = None
    ) -> Generator[pb.SelfPlayResponse, None, None]:
        """A whole game for each seed, in the order that they end. Closing this stops the play."""
        games = UnplayedGames(request, timeout)
        while games.wants_call:
            call = self._service.SelfPlay(games.next_request(), timeout=games.seconds_left)
            try:
                yield from map(games.receive, call)
            except grpc.RpcError as error:
                games.fail(error)
            finally:
                call.cancel()

    def list_models(self, *, timeout: float | None = None) -> list[pb.ModelInfo]:
        """The models that serve now, of every game."""
        reply = _call(self._service.ListModels, pb.ListModelsRequest(), timeout)
        return list(reply.models)

    def wait_until_ready(self, timeout: float = 120) -> None:
        """Return once the server listens and is warm, or raise `DeadlineExceededError`."""
        for seconds_left in connection.attempts(timeout):
            with contextlib.suppress(errors.UnavailableError, errors.DeadlineExceededError):
                health = _call(self._health.Check, health_pb2.HealthCheckRequest(), seconds_left)
                if health.status == health.SERVING:
                    return
            time.sleep(connection.HEALTH_POLL_SECONDS)

    def close(self) -> None:
        """Close the channel that this client opened, which cancels the calls in flight."""
        if self._own_channel is not None:
            self._own_channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _call(
    method: "grpc.UnaryUnaryMultiCallable[Any, _Reply]", request: object, timeout: float | None
) -> _Reply:
    try:
        return method(request, timeout=timeout)
    except grpc.RpcError as error:
        raise errors.from_rpc_error(error) from None
