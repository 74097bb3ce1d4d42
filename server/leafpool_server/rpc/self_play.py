"""One `SelfPlay` call: many games at once, each a coroutine that asks for a search per move."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import CHANCE, InvalidInputError, Position, SearchResult
from leafpool_search.forest import Job
from leafpool_search.game import MAX_MOVES
from leafpool_server.catalog import Catalog
from leafpool_server.engine import Share
from leafpool_server.errors import OverloadedError, StoppedError
from leafpool_server.rpc.configs import config_message, self_play_config
from leafpool_server.rpc.offloading import offloaded
from leafpool_server.rpc.positions import outcome_message, read_position
from leafpool_server.rpc.results import response_fields

DEFAULT_MAX_MOVES = 512
MAX_GAMES = 1_000_000
MAX_PARALLEL_GAMES = 4096
MAX_DEFAULT_PARALLEL_GAMES = 2048
OVERLOAD_PAUSE_SECONDS = 0.05


class SelfPlay:
    """A checked request. Make it on the game's `thread`, if it has one."""

    def __init__(
        self, catalog: Catalog, request: pb.SelfPlayRequest, thread: Executor | None
    ) -> None:
        self._request, self._thread = request, thread
        self._opening = read_position(catalog, request.position)
        if self._opening.mover != CHANCE:
            self._opening.require_playable()
        self._game = self._opening.game
        self._model = catalog.model(self._game, request.model)
        self._config, self._background = self_play_config(request.config, self._game.default_search)
        self._resolved = config_message(self._config)

        if not 1 <= len(request.seeds) <= MAX_GAMES:
            raise InvalidInputError(f"seeds: give 1 to {MAX_GAMES}, not {len(request.seeds)}")
        room = MAX_MOVES - len(request.position.moves)
        self._max_moves = self._count("max_moves", min(DEFAULT_MAX_MOVES, room), room)
        # A search wants two leaves or more at a time, so this many fill two batches, even if
        # the cache answers half.
        busy = 2 * sum(engine.model.max_batch for engine in self._model.engines)
        # Their trees leave half of the memory to other clients.
        affordable = max(1, catalog.max_tree_bytes // 2 // self._config.tree_bytes(self._game))
        default = min(busy, affordable, MAX_DEFAULT_PARALLEL_GAMES)
        self._parallel_games = self._count("parallel_games", default, MAX_PARALLEL_GAMES)

    async def run(
        self,
        client: str,
        write: Callable[[pb.SelfPlayResponse], Awaitable[None]],
        draining: asyncio.Event,
    ) -> None:
        seeds, writing = iter(self._request.seeds), asyncio.Lock()
        share = Share(self._background, client)

        async def play_games() -> None:
            while not draining.is_set() and (seed := next(seeds, None)) is not None:
                try:
                    game = await self._play(seed, share)
                except Exception:
                    self._request.seeds[:] = [seed]  # the log has the game that failed
                    raise
                async with writing:  # a table whose game is not sent yet starts no other
                    await write(game)

        try:
            async with asyncio.TaskGroup() as tables:
                for _ in range(min(self._parallel_games, len(self._request.seeds))):
                    tables.create_task(play_games())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        if next(seeds, None) is not None:
            raise StoppedError("the server is stopping, and begins no more games")

    async def _play(self, seed: int, share: Share) -> pb.SelfPlayResponse:
        record = pb.SelfPlayResponse(
            seed=seed,
            position=self._request.position,
            config=self._resolved,
            max_moves=self._max_moves,
        )
        moves, position, dice = list(record.position.moves), self._opening, random.Random(seed)
        last_ply = len(moves) + self._max_moves
        while position.outcome is None and len(moves) < last_ply:
            if position.mover == CHANCE:
                odds = self._game.chance_outcomes(position)
                moves += dice.choices(list(odds), list(odds.values()))
            else:
                result, version = await self._search(position, dice.getrandbits(63), share)
                search = response_fields(result, version)
                record.decisions.add(ply=len(moves), mover=position.mover, search=search)
                moves.append(result.action)
            position = await offloaded(
                self._thread, self._game.after, position, self._request.position.start, moves
            )
        record.position.game, record.position.moves[:] = self._game.name, moves
        outcome = outcome_message(position, 0)
        record.outcome.CopyFrom(outcome or pb.Outcome(rule="move_limit"))
        return record

    async def _search(
        self, position: Position, seed: int, share: Share
    ) -> tuple[SearchResult, str]:
        while True:
            job, version = Job(position, self._config, seed), self._model.version
            await self._model.run([job], share)
            if not isinstance(job.result, OverloadedError):
                break
            await asyncio.sleep(OVERLOAD_PAUSE_SECONDS)  # a game half played is worth a wait
        return job.answer(), version

    def _count(self, field: str, default: int, highest: int) -> int:
        given = {each.name: value for each, value in self._request.ListFields()}
        count: int = given.get(field, default)
        if not 1 <= count <= highest:
            raise InvalidInputError(f"{field}: {count} is not between 1 and {highest}")
        return count
