"""`ShardDataset` on shogi: its speed on one core, and its memory with ten times the shards."""

import multiprocessing
import resource
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.measure import Options, Row
from benchmarks.server import serving
from leafpool_client import Client
from leafpool_client.selfplay import open_run, play
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_server.training import ShardDataset

GAMES, MAX_MOVES = 2048, 150
COPIES = 10


def run(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        first, seeds = Path(scratch, "0"), range(options.seed, options.seed + GAMES)
        request = pb.SelfPlayRequest(position=pb.Position(game="shogi"), max_moves=MAX_MOVES)
        with (
            serving("--model", "shogi=uniform") as address,
            Client(address) as client,
            open_run(first, {}) as shards,
        ):
            shards.store(play({address: client}, request, seeds, 0), GAMES // 8, float("inf"))
        for copy in range(1, COPIES):
            shutil.copytree(first, Path(scratch, str(copy)))
        for folder, expands in ((first, False), (first, True), (Path(scratch), False)):
            with multiprocessing.get_context("spawn").Pool(1) as pool:  # Each has its own peak.
                positions, seconds, peak = pool.apply(_one_pass, (folder, expands))
            work = f"{positions:,} shogi positions, {'as tensors' if expands else 'packed'}"
            yield Row(work, "positions/CPU s", positions / seconds)
            yield Row(work, "peak MB", peak)


def _one_pass(folder: Path, expands: bool) -> tuple[int, float, float]:
    torch.set_num_threads(1)
    next(iter(ShardDataset("shogi", next(folder.rglob("*.parquet")))))  # This loads the kernels.
    started, positions = time.process_time(), 0
    for batch in ShardDataset("shogi", folder):
        positions += len((batch.to("cpu") if expands else batch).value)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return positions, time.process_time() - started, peak
