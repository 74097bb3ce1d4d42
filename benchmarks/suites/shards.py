"""Writing self-play games as shards and diagnostics, and reading them back."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measure import Options, Row
from benchmarks.server import serving
from leafpool_client import Client
from leafpool_client.selfplay import GameBatch, open_run, play, read_games, write_hcpe3
from leafpool_client.v1 import leafpool_pb2 as pb

GAMES = {"connect_four": 1024, "leduc_poker": 1024, "shogi": 64}  # in a shard


def run(options: Options) -> Iterator[Row]:
    uniform = [word for game in GAMES for word in ("--model", f"{game}=uniform")]
    with serving(*uniform) as address, Client(address) as client:
        played = {}
        for game, count in GAMES.items():
            seeds = range(options.seed, options.seed + count)
            request = pb.SelfPlayRequest(position=pb.Position(game=game))
            played[game] = list(play({address: client}, request, seeds, wait_seconds=0))
    for game, games in played.items():
        yield from _rows(game, games, options)


def _rows(game: str, games: list[GameBatch], options: Options) -> Iterator[Row]:
    moves = sum(batch.count_decisions() for batch in games)
    with tempfile.TemporaryDirectory() as folder, open_run(Path(folder), {}) as run:
        work: dict[str, Callable[[], object]] = {
            "written": lambda: run.store(games, GAMES[game], shard_seconds=float("inf")),
            "read": lambda: list(read_games(run.shards[:1])),
        }
        if game == "shogi":
            export = Path(folder, "games.hcpe3")
            work["exported to hcpe3"] = lambda: write_hcpe3(export, read_games(run.shards[:1]))
        for name, task in work.items():
            seconds = min(_seconds(task) for _ in range(options.rounds))
            yield Row(f"Shards of {game}, {name}", "moves/s", moves / seconds)
        yield Row(f"Shards of {game}, size", "bytes/move", run.shards[0].stat().st_size / moves)


def _seconds(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return time.perf_counter() - started
