"""What the engine itself costs, with the network that costs nothing and no cache.

The rows beside another Leafpool need --baseline, and those of the GIL need py-spy.
"""

import contextlib
import functools
import itertools
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import self_play
from benchmarks.measure import Options, Peer, Row, race
from benchmarks.positions import mid_game_batches
from benchmarks.server import FREE_MODELS, Served, run_from, served
from leafpool_client import Client, search_request
from leafpool_client.selfplay import read_shard, shard_paths
from leafpool_client.v1.leafpool_pb2 import SearchRequest
from leafpool_search import load_game

GAMES = {"connect_four": 20_000, "leduc_poker": 40_000, "shogi": 2_048}  # Each run plays so many.
FLAGS = (*FREE_MODELS, "--game", "leduc_poker", "--model", "leduc_poker=uniform")
ANALYSES: dict[str, dict[str, Any]] = {
    "limits.seconds=90": {"seconds": 90},
    "lines=1": {"lines": 1},
    "lines=3": {"lines": 3},
    "prove=true": {"prove": True},
}
GIL_SAMPLES_PER_SECOND = 500


def run(options: Options) -> Iterator[Row]:
    yield from _self_play_costs(options)
    if py_spy := shutil.which("py-spy"):
        yield from _gil_shares(py_spy)
    yield from _two_threads()
    yield from _analyses(options)


def _self_play_costs(options: Options) -> Iterator[Row]:
    for game in GAMES:
        work, unit = f"leafpool selfplay --server, {game}", "decisions per CPU second"
        yield Row(work, unit, _decisions_per_cpu_second(game, {}))
        # The baseline has no random openings, which leave a game fewer decisions.
        ours, peer = _decisions_per_cpu_second(game, {}, "--set", "opening_plies=0"), None
        if options.baseline:
            peer = Peer("the baseline", _decisions_per_cpu_second(game, run_from(options.baseline)))
        yield Row(f"{work}, no random openings", unit, ours, peer)


def _decisions_per_cpu_second(game: str, environment: dict[str, str], *flags: str) -> float:
    """Count the CPU time of the server while it plays, and all of the command's."""
    with served(*FLAGS, **environment) as server, tempfile.TemporaryDirectory() as folder:
        before = _server_seconds(server) + _children_seconds()
        subprocess.run(
            [*_command(server, game, folder), *flags],
            env=os.environ | environment,
            check=True,
            capture_output=True,
        )
        seconds = _server_seconds(server) + _children_seconds() - before
        shards = (read_shard(path, ["decisions"]) for path in shard_paths(Path(folder)))
        return sum(len(each["decisions"].combine_chunks().flatten()) for each in shards) / seconds


def _gil_shares(py_spy: str) -> Iterator[Row]:
    for game in GAMES:
        with served(*FLAGS) as server, tempfile.TemporaryDirectory() as folder:
            profile, command = Path(folder, "profile"), _command(server, game, folder, games=10**7)
            with _running(command):
                time.sleep(self_play.WARM_UP_SECONDS)
                before = _server_seconds(server)
                subprocess.run(
                    [
                        *(py_spy, "record", "--gil", "--nonblocking", "--format", "raw"),
                        *("--pid", str(server.pid), "--output", str(profile)),
                        *("--rate", str(GIL_SAMPLES_PER_SECOND)),
                        *("--duration", str(self_play.WINDOW_SECONDS)),
                    ],
                    check=True,
                    capture_output=True,
                )
                seconds = _server_seconds(server) - before
            samples = sum(int(line.rpartition(" ")[2]) for line in profile.read_text().splitlines())
        share = samples / GIL_SAMPLES_PER_SECOND / seconds
        yield Row(f"That server holds the GIL, {game}", "% of its CPU time", 100 * share)


def _two_threads() -> Iterator[Row]:
    for game in GAMES:
        rates = []
        for threads in "21":
            with served(*FLAGS, "--search-threads", threads) as server:
                fleet = self_play.Fleet(from_the_start=True)
                rates.append(self_play.rates(server, game, fleet).simulations)
        work = f"Self-play, {game}, two search threads"
        yield Row(work, "simulations/s", rates[0], Peer("one thread", rates[1]))


def _analyses(options: Options) -> Iterator[Row]:
    with served(*FLAGS) as server, Client(server.address) as client:

        def search(requests: list[SearchRequest]) -> int:
            return sum(reply.stats.simulations for reply in client.search_batch(requests))

        def tasks(game: str, **settings: Any) -> list[Any]:
            return [
                functools.partial(
                    search,
                    [
                        search_request(game, "", moves, simulations=32, **settings)
                        for moves in batch
                    ],
                )
                for batch in mid_game_batches(load_game(game), 256, options.seed)
            ]

        for game, (name, settings) in itertools.product(
            ("connect_four", "shogi"), ANALYSES.items()
        ):
            work, plain = f"SearchBatch, {game}, 256 x 32, {name}", {"plain": tasks(game)}
            yield race(work, "simulations/s", tasks(game, **settings), plain, options)


def _command(server: Served, game: str, folder: str, games: int = 0) -> list[str]:
    program = [sys.executable, "-m", "leafpool_server", "selfplay", game, "--out", folder]
    if game == "leduc_poker":  # The baseline has no mirror descent.
        program += ["--set", "root_selection=gumbel_sequential_halving"]
    return [*program, "--server", server.address, "--games", str(games or GAMES[game])]


@contextlib.contextmanager
def _running(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def _server_seconds(server: Served) -> float:
    return server.metrics("process_cpu_seconds_total")[0]


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
