"""One shogi search at a time with a real network on one thread, beside other engines.

The rows beside dlshogi need --dlshogi, and those beside another Leafpool need --baseline.
"""

import contextlib
import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import model_files
from benchmarks.measure import Options, Row, Tasks, race
from benchmarks.peers import dlshogi
from benchmarks.positions import Moves, mid_game_batches
from benchmarks.server import run_from, serving
from leafpool_client import Client

SIMULATIONS = 400
PRECISIONS = ("float32", "int8")
# Each round searches all of its positions, so every contender does the same work.
NETWORKS = {
    "bundled": (model_files.bundled, 8),
    "10 x 128": (functools.partial(model_files.enlarged, 10, 128), 1),
}


def run(options: Options) -> Iterator[Row]:
    for name, (make, count) in NETWORKS.items():
        games, *_ = mid_game_batches(model_files.SHOGI, count, options.seed)
        with tempfile.TemporaryDirectory() as folder:
            files = model_files.write_formats(make(), Path(folder))
            if options.baseline:
                path = files["checkpoint"]
                with _searches(path, "float32", games, **run_from(options.baseline)) as theirs:
                    peers = {"the baseline, float32": theirs}
                    yield from _rows(f"{name}, checkpoint", path, games, peers, options)
            with contextlib.ExitStack() as stack:
                path, peers = files["ONNX"], {}
                if options.dlshogi:
                    engines = dlshogi.searches(options.dlshogi, path, games, SIMULATIONS)
                    peers = stack.enter_context(engines)
                yield from _rows(f"{name}, ONNX", path, games, peers, options)


def _rows(
    name: str, path: Path, games: Sequence[Moves], peers: dict[str, Tasks], options: Options
) -> Iterator[Row]:
    theirs = {peer: _as_one(tasks) for peer, tasks in peers.items()}
    for precision in PRECISIONS:
        with _searches(path, precision, games) as ours:
            work = f"One search of {SIMULATIONS}, {name}, {precision}"
            yield race(work, "simulations/s", _as_one(ours), theirs, options)


@contextlib.contextmanager
def _searches(path: Path, precision: str, games: Sequence[Moves], **env: str) -> Iterator[Tasks]:
    flags = ("--game", "shogi", "--model", f"shogi={path}", "--precision", precision)
    hardware = ("--device", "cpu", "--threads", "1", "--cache-mb", "0")
    with serving(*flags, *hardware, **env) as address, Client(address) as client:

        def search(moves: Moves) -> int:
            return client.search("shogi", moves=moves, simulations=SIMULATIONS).stats.simulations

        yield [functools.partial(search, moves) for moves in games]


def _as_one(tasks: Tasks) -> Tasks:
    return [lambda: sum(task() for task in tasks)]
