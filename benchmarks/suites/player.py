"""One shogi search at a time with a real network on one thread, beside other engines.

The rows beside dlshogi need --dlshogi, and those beside another Leafpool need --baseline.
"""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks import model_files
from benchmarks.measure import Options, Row, Tasks, race
from benchmarks.peers import dlshogi
from benchmarks.positions import Moves, mid_game_batches
from benchmarks.server import run_from, serving
from leafpool_client import Client

SIMULATIONS = 400
PRECISIONS = ("float32", "int8")
# dlshogi fills a batch by virtual loss, which is what a `leaf_batch` does.
WIDTHS = {"exact sweeps": None, "leaf_batch=16": 16}
# Each round searches all of so many positions, so that every contender does the same work.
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
                yield from _beside_baseline(name, files["checkpoint"], games, options)
            for precision in PRECISIONS:
                yield from _beside_dlshogi(name, files["ONNX"], precision, games, options)


def _beside_baseline(name: str, path: Path, games: list[Moves], options: Options) -> Iterator[Row]:
    assert options.baseline is not None
    with _searches(path, "float32", games, **run_from(options.baseline)) as theirs:
        for precision in PRECISIONS:
            with _searches(path, precision, games) as ours:
                work = f"One search, {name}, checkpoint, {precision}"
                peers = {"the baseline, float32": theirs(None)}
                yield race(work, "simulations/s", ours(None), peers, options)


def _beside_dlshogi(
    name: str, path: Path, precision: str, games: list[Moves], options: Options
) -> Iterator[Row]:
    """In int8, dlshogi gets the file as Leafpool quantizes it."""
    with _searches(path, precision, games) as ours, contextlib.ExitStack() as stack:
        peers = {}
        if options.dlshogi:
            its_file = model_files.write_int8(path) if precision == "int8" else path
            engines = dlshogi.searches(options.dlshogi, its_file, games, SIMULATIONS)
            peers = {peer: _as_one(tasks) for peer, tasks in stack.enter_context(engines).items()}
        for label, width in WIDTHS.items():
            work = f"One search, {name}, ONNX, {precision}, {label}"
            yield race(work, "simulations/s", ours(width), peers, options)


@contextlib.contextmanager
def _searches(
    path: Path, precision: str, games: Sequence[Moves], **environment: str
) -> Iterator[Callable[[int | None], Tasks]]:
    """Yield a server's contender for any `leaf_batch`."""
    flags = ("--game", "shogi", "--model", f"shogi={path}", "--precision", precision)
    hardware = ("--device", "cpu", "--threads", "1", "--cache-mb", "0")
    with serving(*flags, *hardware, **environment) as address, Client(address) as client:

        def search(moves: Moves, width: int | None) -> int:
            reply = client.search("shogi", moves=moves, simulations=SIMULATIONS, leaf_batch=width)
            return reply.stats.simulations

        yield lambda width: _as_one([functools.partial(search, moves, width) for moves in games])


def _as_one(tasks: Tasks) -> Tasks:
    return [lambda: sum(task() for task in tasks)]
