"""The time until `leafpool serve` is SERVING, and until a new version of a model serves."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import model_files
from benchmarks.measure import Options, Peer, Row
from benchmarks.server import POLL_SECONDS, run_from, serving
from leafpool_client import Client
from leafpool_server.models.checkpoint import save_checkpoint
from leafpool_server.models.loading import file_version
from leafpool_server.models.trainable import Trainable

REPEATS = 3


def run(options: Options) -> Iterator[Row]:
    ours = _seconds({})
    theirs = _seconds(run_from(options.baseline)) if options.baseline else {}
    for work, seconds in ours.items():
        peer = Peer("the baseline", 1000 * theirs[work]) if theirs else None
        yield Row(work, "ms", 1000 * seconds, peer)


def _seconds(environment: dict[str, str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        # The first start finds nothing compiled or converted, and leaves it there for the others.
        environment = environment | {"XDG_CACHE_HOME": cache, "NUMBA_CACHE_DIR": ""}
        first, *warm = (_start(environment) for _ in range(1 + REPEATS))
        return {
            "Start-up, first ever": first,
            "Start-up, warm": statistics.median(warm),
            "New weights, bundled shape": _swap(model_files.bundled, environment),
            "New weights, 10 x 128": _swap(lambda: model_files.enlarged(10, 128), environment),
        }


def _start(environment: dict[str, str]) -> float:
    started = time.perf_counter()
    with serving(**environment):
        return time.perf_counter() - started


def _swap(make: Callable[[], Trainable], environment: dict[str, str]) -> float:
    network, seconds = make(), []
    with tempfile.TemporaryDirectory() as folder:
        (versions := Path(folder, "shogi", "default")).mkdir(parents=True)
        save_checkpoint(network, versions / "0.safetensors")
        flags = ("--game", "shogi", "--models", folder, "--poll-seconds", "0.01")
        with serving(*flags, **environment) as address, Client(address) as client:
            for number in range(1, 1 + REPEATS):
                next(network.parameters()).data += 0.01
                save_checkpoint(network, path := versions / f"{number}.safetensors")
                wanted, started = file_version(path), time.perf_counter()
                while client.list_models()[0].version != wanted:
                    time.sleep(POLL_SECONDS / 5)
                seconds.append(time.perf_counter() - started)
                time.sleep(2)  # for the old version to be freed
    return statistics.median(seconds)
