"""Shogi self-play on the CPU from each format, beside the fastest back end alone."""

import dataclasses
import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from benchmarks import model_files, self_play
from benchmarks.measure import Options, Peer, Row, best_rates
from benchmarks.model_files import SHOGI
from benchmarks.server import served
from leafpool_server.models.checkpoint import read_network
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.runtimes.candidates import Candidates
from leafpool_server.models.samples import sample_positions

NETWORKS = {
    "bundled": model_files.bundled,
    "10 x 128": functools.partial(model_files.enlarged, 10, 128),
}
BATCHES = (32, 128)
CALLS = 2000


def run(options: Options) -> Iterator[Row]:
    options = dataclasses.replace(options, rounds=3)
    for name, make in NETWORKS.items():
        with tempfile.TemporaryDirectory() as folder:
            files = model_files.write_formats(make(), Path(folder))
            network = read_network(files["checkpoint"], SHOGI)
            for precision in ("float32", "int8"):
                hardware = Hardware("cpu", precision)
                openers = Candidates(SHOGI, network, hardware, torch.device("cpu")).openers()
                runtimes = {label: open_runtime() for label, open_runtime in openers.items()}
                alone = [Peer(label, _rate(each, options)) for label, each in runtimes.items()]
                for peer in alone:
                    yield Row(f"Alone, {name}, {peer.name}", "positions/s", peer.value)
                fastest = max(alone, key=lambda peer: peer.value)
                if name == "bundled":
                    overhead = _overhead(runtimes[fastest.name])
                    yield Row(f"One row, outside the runtime, {precision}", "µs", overhead)
                for form, path in files.items():
                    work = f"Self-play, {name}, {form}, {precision}"
                    yield Row(work, "positions/s", _self_play(path, precision), fastest)


def _self_play(path: Path, precision: str) -> float:
    flags = ("--model", f"shogi={path}", "--device", "cpu", "--precision", precision)
    with served("--game", "shogi", "--cache-mb", "0", *flags) as server:
        return self_play.rates(server, "shogi").positions


def _rate(runtime: Any, options: Options) -> float:
    def evaluate(leaves: Any) -> int:
        return len(runtime.run(leaves).values)

    batches = [SHOGI.leaves(sample_positions(SHOGI, size)) for size in BATCHES]
    return max(best_rates([[functools.partial(evaluate, each)] for each in batches], options))


def _overhead(runtime: Any) -> float:
    """Time a whole call, less ONNX Runtime's own on inputs that are ready."""
    leaves, session = SHOGI.leaves(sample_positions(SHOGI, 1)), runtime.session
    names = [tensor.name for tensor in session.get_inputs()]
    inputs = dict(zip(names, SHOGI.layout.unpack(leaves.inputs), strict=True))
    calls = (lambda: runtime.evaluate(leaves), lambda: session.run(None, inputs))
    whole, inner = (sorted(_seconds(call) for _ in range(CALLS))[CALLS // 2] for call in calls)
    return 1e6 * (whole - inner)


def _seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started
