"""The asyncio client."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterable, Sequence
from typing import Any, Self, TypeVar, Unpack, cast

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from numpy.typing import ArrayLike

from leafpool_client import connection, errors, messages, tensors
from leafpool_client.analysis import AsyncAnalysis
from leafpool_client.credentials import Credentials
from leafpool_client.hosted_game import AsyncHostedGame
from leafpool_client.messages import Moves
from leafpool_client.options import SearchOptions
from leafpool_client.unplayed import UnplayedGames
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_client.v1 import leafpool_pb2_grpc

_Reply = TypeVar("_Reply")


class AsyncClient:
    """`Client` for asyncio. Create it in the event loop that will use it.

    Cancelling a task, or dropping its coroutine, cancels the call on the server too.
    """

    def __init__(
        self,
        target: connection.Addresses | grpc.aio.Channel = connection.DEFAULT_ADDRESS,
        credentials: Credentials | None = None,
    ) -> None:
        self._own_channel = None
        if not isinstance(target, grpc.aio.Channel):
            credentials = credentials or Credentials.from_environment()
            target = self._own_channel = connection.open_channel(
                target, credentials, grpc.aio.insecure_channel, grpc.aio.secure_channel
            )
        stub = connection.service_stub(target, credentials)
        self._service = cast("leafpool_pb2_grpc.LeafpoolServiceAsyncStub", stub)
        self._health = health_pb2_grpc.HealthStub(target)

    async def search(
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
        return await _call(self._service.Search, request, timeout)

    async def search_batch(
        self, requests: Iterable[pb.SearchRequest], *, timeout: float | None = None
    ) -> list[pb.SearchResponse | errors.ServiceError]:
        """Run many searches in one call. A failed item's error is returned in its place."""
        request = pb.SearchBatchRequest(requests=requests)
        return messages.batch_results(await _call(self._service.SearchBatch, request, timeout))

    def analyze(
        self,
        game: str | pb.SearchRequest,
        start: str = "",
        moves: Moves = (),
        *,
        progress_seconds: float | None = None,
        timeout: float | None = None,
        **options: Unpack[SearchOptions],
    ) -> AsyncAnalysis:
        """Start a search that reports progress. With no budget or limit it runs until stopped."""
        request = messages.as_search_request(game, start, moves, options)
        return AsyncAnalysis(
            self._service, messages.analyze_start(request, progress_seconds), timeout
        )

    async def evaluate(
        self, positions: Iterable[pb.Position], *, model: str = "", timeout: float | None = None
    ) -> pb.EvaluateResponse:
        """The network's priors and value for positions of one game."""
        request = pb.EvaluateRequest(positions=positions, model=model)
        return await _call(self._service.Evaluate, request, timeout)

    async def evaluate_tensors(
        self, game: str, *inputs: ArrayLike, model: str = "", timeout: float | None = None
    ) -> tensors.TensorEvaluation:
        """Run `game`'s network on its inputs, each with the batch as its first axis."""
        request = tensors.tensor_request(game, inputs, model)
        return tensors.tensor_evaluation(await _call(self._service.Evaluate, request, timeout))

    async def inspect(
        self, game: str, start: str = "", moves: Moves = (), *, timeout: float | None = None
    ) -> pb.InspectResponse:
        """The legal actions, the mover and the outcome of a position."""
        request = pb.InspectRequest(position=messages.position(game, start, moves))
        return await _call(self._service.Inspect, request, timeout)

    async def describe(self, game: str, *, timeout: float | None = None) -> pb.InspectResponse:
        """The fields of `inspect` that depend on no position, such as whether the game is live."""
        request = pb.InspectRequest(position=messages.position(game), game_only=True)
        return await _call(self._service.Inspect, request, timeout)

    def play(
        self,
        game: str,
        start: str = "",
        *,
        seed: int = 0,
        reveal_to: Sequence[int] = (),
        timeout: float | None = None,
    ) -> AsyncHostedGame:
        """Have the server host one live game, for as long as the result's `with` block lasts."""
        return AsyncHostedGame(
            self._service, messages.play_begin(game, start, seed, reveal_to), timeout
        )

    async def self_play(
        self, request: pb.SelfPlayRequest, *, timeout: float | None = None
    ) -> AsyncGenerator[pb.SelfPlayResponse, None]:
        """A whole game for each seed, in the order that they end. Closing this stops the play."""
        games = UnplayedGames(request, timeout)
        while games.wants_call:
            call = self._service.SelfPlay(games.next_request(), timeout=games.seconds_left)
            try:
                async for game in call:
                    yield games.receive(game)
            except grpc.RpcError as error:
                games.fail(error)
            finally:
                call.cancel()

    async def list_models(self, *, timeout: float | None = None) -> list[pb.ModelInfo]:
        """The models that serve now, of every game."""
        reply = await _call(self._service.ListModels, pb.ListModelsRequest(), timeout)
        return list(reply.models)

    async def wait_until_ready(self, timeout: float = 120) -> None:
        """Return once the server listens and is warm, or raise `DeadlineExceededError`."""
        for seconds_left in connection.attempts(timeout):
            with contextlib.suppress(errors.UnavailableError, errors.DeadlineExceededError):
                health = await _call(
                    self._health.Check, health_pb2.HealthCheckRequest(), seconds_left
                )
                if health.status == health.SERVING:
                    return
            await asyncio.sleep(connection.HEALTH_POLL_SECONDS)

    async def close(self) -> None:
        """Close the channel that this client opened, which cancels the calls in flight."""
        if self._own_channel is not None:
            await self._own_channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


async def _call(
    method: "grpc.aio.UnaryUnaryMultiCallable[Any, _Reply]", request: object, timeout: float | None
) -> _Reply:
    call = method(request, timeout=timeout)
    try:
        return await call
    except grpc.RpcError as error:
        raise errors.from_rpc_error(error) from None
    finally:
        call.cancel()  # gRPC lets an abandoned call run on; a finished one ignores this
