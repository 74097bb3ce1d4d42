"""One `SelfPlay` call. Its games advance inside the engine, and this only sends them."""

import asyncio
import collections
import dataclasses
import math
from collections.abc import Awaitable, Callable, Iterator

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import InvalidInputError
from leafpool_search.core.game import MAX_MOVES
from leafpool_search.errors import OverloadedError
from leafpool_search.selfplay import Games, SelfPlayJob
from leafpool_server.catalog import Catalog
from leafpool_server.errors import StoppedError
from leafpool_server.rpc.configs import MIN_PROGRESS_SECONDS, config_message, self_play_config
from leafpool_server.rpc.game_replies import game_replies
from leafpool_server.rpc.play_config import default_opening_plies, play_config
from leafpool_server.rpc.sizes import MAX_GAMES
from leafpool_server.rpc.starts import read_openings

MAX_PARALLEL_GAMES = 4096
MAX_DEFAULT_PARALLEL_GAMES = 2048
MIN_BUDGET_PER_GAME = 2**17  # A smaller memory budget than this for each game lowers their number.
OVERLOAD_PAUSE_SECONDS = 0.05


class SelfPlay:
    """A checked request. Make it on the game's thread, if it has one."""

    def __init__(self, catalog: Catalog, request: pb.SelfPlayRequest) -> None:
        self._request, where = request, request.position
        game = catalog.game(where.game)
        self._engine = engine = catalog.engine(game, request.model)
        self._config, self._background = self_play_config(request.config, game)
        self._openings = read_openings(catalog, request, self._config)
        config = config_message(self._config)
        opening_plies = default_opening_plies(request, self._openings[0].position)
        algorithm = config.WhichOneof("algorithm")
        self._play = play_config(request.play, algorithm, self._config, opening_plies)

        if not 1 <= len(request.seeds) <= MAX_GAMES:
            raise InvalidInputError(f"seeds: give 1 to {MAX_GAMES}, not {len(request.seeds)}")
        room = MAX_MOVES - max(len(opening.moves) for opening in self._openings)
        self._max_moves = self._count("max_moves", min(game.draw_after, room), room)
        # A search wants two leaves or more at a time, so this many fill two batches, even if the
        # cache answers half.
        busy = 2 * sum(model.max_batch for model in engine.models)
        wanted = self._count(
            "parallel_games", min(busy, MAX_DEFAULT_PARALLEL_GAMES), MAX_PARALLEL_GAMES
        )
        affordable = max(1, catalog.memory.max_bytes // MIN_BUDGET_PER_GAME)
        self._parallel_games = min(wanted, affordable, len(request.seeds))
        self._progress_seconds = _progress_seconds(request)

        self._common = pb.SelfPlayResponse(  # Every reply has these fields.
            position=where,
            config=config,
            max_moves=self._max_moves,
            play=pb.PlayConfig(**dataclasses.asdict(self._play)),
        )
        self._common.position.game = game.name

    async def run(
        self,
        client: str,
        write: Callable[[pb.SelfPlayResponse], Awaitable[None]],
        draining: asyncio.Event,
    ) -> None:
        seeds, sent = collections.deque(self._request.seeds), 0
        # This gets finished games, players that have ended, and None for progress.
        news: asyncio.Queue[tuple[SelfPlayJob, Games] | asyncio.Task[None] | None] = asyncio.Queue()
        loop, threads = asyncio.get_running_loop(), len(self._engine.threads)

        def on_games(job: SelfPlayJob, games: Games) -> None:
            self._engine.metrics.played(games)
            loop.call_soon_threadsafe(news.put_nowait, (job, games))

        def on_progress() -> None:
            loop.call_soon_threadsafe(news.put_nowait, None)

        async def play(games: int) -> None:
            while seeds:  # When the server is full, self-play waits instead of failing.
                job = SelfPlayJob(
                    self._openings,
                    self._config,
                    self._max_moves,
                    games,
                    seeds,
                    on_games,
                    self._play,
                )
                job.progress_seconds, job.on_progress = self._progress_seconds, on_progress
                await self._engine.run([job], self._background, client)
                if not isinstance(job.result, OverloadedError):
                    if job.failed_seed is not None:
                        self._request.seeds[:] = [job.failed_seed]  # This goes into the log.
                    job.answer()
                    return
                await asyncio.sleep(OVERLOAD_PAUSE_SECONDS)

        # Each search thread plays a part of the games, and takes its seeds from the common list.
        parts = (len(range(first, self._parallel_games, threads)) for first in range(threads))
        players = {asyncio.create_task(play(games)) for games in parts if games}
        for player in players:
            player.add_done_callback(news.put_nowait)
        stopper = asyncio.create_task(draining.wait())
        stopper.add_done_callback(lambda _: seeds.clear())
        try:
            while players:
                if isinstance(item := await news.get(), asyncio.Task):
                    players.remove(item)
                    item.result()
                    continue
                if item is None:
                    await write(pb.SelfPlayResponse(progress=True))
                    continue
                job, games = item
                for reply in self._replies(games):
                    await write(reply)
                job.credit.release()  # Backpressure: no more games begin until these are sent.
                sent += len(games.seeds)
        finally:
            for task in (stopper, *players):
                task.cancel()
        if sent < len(self._request.seeds):
            raise StoppedError("the server is stopping, and begins no more games")

    def _replies(self, games: Games) -> Iterator[pb.SelfPlayResponse]:
        if not self._request.columns:
            return game_replies(games, self._common)
        from leafpool_server.rpc.game_columns import columns_reply  # pyarrow is slow to import.

        return iter([columns_reply(games, self._common, bool(self._request.starts))])

    def _count(self, field: str, default: int, highest: int) -> int:
        given = {each.name: value for each, value in self._request.ListFields()}
        count: int = given.get(field, default)
        if not 1 <= count <= highest:
            raise InvalidInputError(f"{field}: {count} is not between 1 and {highest}")
        return count


def _progress_seconds(request: pb.SelfPlayRequest) -> float:
    if not request.HasField("progress_seconds"):
        return math.inf
    if not request.columns:
        raise InvalidInputError("progress_seconds: it needs columns")
    if not (seconds := request.progress_seconds) >= MIN_PROGRESS_SECONDS:  # NaN fails too.
        raise InvalidInputError(f"progress_seconds: {seconds} is below {MIN_PROGRESS_SECONDS}")
    return seconds
