"""Shogi on a GPU, with a network of dlshogi's usual size. Without one, no rows."""

import copy
import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

from benchmarks import model_files, self_play
from benchmarks.measure import Options, Peer, Row, best_rates
from benchmarks.model_files import SHOGI
from benchmarks.positions import mid_game_batches
from benchmarks.raw_model import raw_rate
from benchmarks.server import served
from leafpool_client import Client

BLOCKS, CHANNELS = 10, 192
EAGER_BATCHES, EAGER_PASSES = (512, 1024, 2048), 10
SIMULATIONS = (32, 200)  # the default, and a budget at which the trees are most of the work
SELF_PLAY_SECONDS = 3  # These hold about a thousand batches.
CLOCK_SECONDS, CLOCK_SEARCHES = 2, 3


def run(options: Options) -> Iterator[Row]:
    if not torch.cuda.is_available():
        return
    options = dataclasses.replace(options, rounds=2)
    relu = model_files.enlarged(BLOCKS, CHANNELS)
    swish = model_files.with_swish(relu)
    with tempfile.TemporaryDirectory() as folder:
        swish_file = model_files.write_dlshogi(swish, Path(folder, "swish.onnx"))
        families = {relu: model_files.write_formats(relu, Path(folder))}
        families[swish] = {"ONNX with swish": swish_file}
        for network, files in families.items():
            eager = _eager_rate(network, options)
            raw = {name: raw_rate(SHOGI, path, options) for name, path in files.items()}
            for name, path in files.items():
                yield Row(f"The model alone, {name}", "positions/s", raw[name].value, eager)
                yield from _served(name, path, max(raw.values()), options)


def _served(name: str, path: Path, raw: Peer, options: Options) -> Iterator[Row]:
    with served("--game", "shogi", "--model", f"shogi={path}", "--cache-mb", "0") as server:
        for simulations in SIMULATIONS:
            fleet = self_play.Fleet(simulations=simulations)
            rates = self_play.rates(server, "shogi", fleet, SELF_PLAY_SECONDS)
            yield Row(f"Self-play of {simulations}, {name}", "positions/s", rates.positions, raw)
        games, *_ = mid_game_batches(SHOGI, CLOCK_SEARCHES, options.seed)
        with Client(server.address) as client:
            replies = [client.search("shogi", moves=m, seconds=CLOCK_SECONDS) for m in games]
    evaluated = sum(reply.stats.network_evaluations for reply in replies)
    rate = evaluated / sum(reply.analysis.seconds for reply in replies)
    yield Row(f"One search of {CLOCK_SECONDS} s, {name}", "positions/s", rate, raw)


@torch.inference_mode()
def _eager_rate(network: nn.Module, options: Options) -> Peer:
    """Time the torch module at its best batch size, with its inputs already on the GPU."""
    form = {"device": "cuda", "dtype": torch.float16, "memory_format": torch.channels_last}
    network = copy.deepcopy(network).to(**form)

    def passes(*inputs: torch.Tensor) -> int:
        for _ in range(EAGER_PASSES):
            network(*inputs)
        torch.cuda.synchronize()
        return EAGER_PASSES * len(inputs[0])

    batches = [[each.to(**form) for each in model_files.example_inputs(n)] for n in EAGER_BATCHES]
    rates = best_rates([[functools.partial(passes, *inputs)] for inputs in batches], options)
    return Peer(f"eager float16, {torch.cuda.get_device_name()}", max(rates))
