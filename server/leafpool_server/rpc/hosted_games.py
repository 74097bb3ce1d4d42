"""The `Play` calls, each of which hosts one live game."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import InvalidInputError, LeafpoolError
from leafpool_search.errors import OverloadedError, quoted
from leafpool_search.plugin.game import ScriptedGame
from leafpool_search.plugin.live_store import Answer, Command, LostGameError, NewGame
from leafpool_server.catalog import Catalog
from leafpool_server.errors import StoppedError
from leafpool_server.rpc.offloading import offloaded
from leafpool_server.rpc.positions import state_message

MAX_HOSTED_GAMES = 2048  # They take their worker's memory, which no budget counts.


class HostedGames:
    def __init__(self, catalog: Catalog, draining: asyncio.Event) -> None:
        self._catalog, self._draining, self._count = catalog, draining, 0

    async def play(
        self,
        requests: AsyncIterator[pb.PlayRequest],
        write: Callable[[pb.PlayResponse], Awaitable[None]],
    ) -> None:
        first = await self._next(requests)
        if first is None or not first.HasField("begin"):
            raise InvalidInputError("begin: the first message must be a begin")
        thread, new = await self._catalog.prepare(first.begin.game), _new_game(first.begin)
        game = self._catalog.game(first.begin.game)
        if not (thread and isinstance(game, ScriptedGame) and game.is_live):
            raise InvalidInputError(f"begin.game: {game.name} is replayed from moves; use Inspect")
        if self._count >= MAX_HOSTED_GAMES:
            raise OverloadedError(f"the server already hosts {MAX_HOSTED_GAMES} games")
        self._count += 1
        number = next(game.live_numbers)
        try:
            await offloaded(thread, game.first_observation, new)
            command: Command | None = new
            while command is not None:
                answers = await offloaded(thread, game.advance_live, {number: command})
                await write(reply := _reply(game, answers[number]))
                actions = reply.state.actions
                command = _move(await self._next(requests), reply) if actions else None
        finally:
            self._count -= 1
            # The thread does this after any step that a cancelled call has left to it.
            with contextlib.suppress(RuntimeError):  # The server has already ended its workers.
                thread.submit(game.end_live, [number])

    async def _next(self, requests: AsyncIterator[pb.PlayRequest]) -> pb.PlayRequest | None:
        """A stopping server searches no more, so it waits for no move either."""
        reading = asyncio.ensure_future(anext(requests, None))
        tasks = reading, asyncio.create_task(self._draining.wait())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if not reading.done():
                raise StoppedError("the server is stopping")
        finally:
            for task in tasks:
                task.cancel()
        if isinstance(request := reading.result(), InvalidInputError):  # It could not be parsed.
            raise request
        return request


def _new_game(begin: pb.PlayRequest.Begin) -> NewGame:
    if not set(begin.reveal_to) <= {0, 1}:
        raise InvalidInputError("begin.reveal_to: a player is 0 or 1")
    return NewGame(begin.start, begin.seed, (0 in begin.reveal_to, 1 in begin.reveal_to))


def _move(request: pb.PlayRequest | None, last: pb.PlayResponse) -> str | None:
    if request is None:
        return None
    if not request.HasField("move"):
        raise InvalidInputError("move: every message after the first must be a move")
    if request.move not in last.state.actions:
        legal = quoted(" ".join(last.state.actions), limit=200)
        raise InvalidInputError(
            f"move: {quoted(request.move)} is not one of the legal moves, {legal}"
        )
    return request.move


def _reply(game: ScriptedGame, answer: Answer) -> pb.PlayResponse:
    if isinstance(answer, LostGameError):
        raise StoppedError(f"{answer}; begin it again")
    if isinstance(answer, LeafpoolError):
        raise answer
    summary, lead = answer
    return pb.PlayResponse(
        observation=summary.script.start,
        state=state_message(game.position_of(summary)),
        lead=None if math.isnan(lead) else lead,
    )
