"""Gives a network the fastest runtime that its device has, and measures what a batch costs there.

Speed depends on a network's structure and not on its weights. So one race on a machine settles the
runtime for every version of the network, and its result is kept on disk.
"""

import json
import logging
import time
from collections.abc import Callable, Mapping
from typing import TypeAlias

import llvmlite.binding
import torch

from leafpool_search import BatchCost, Game
from leafpool_server.models import disk_cache
from leafpool_server.models.base import ModelError
from leafpool_server.models.devices import CPU, UnusableGpuError, choose_device, fall_back_to_cpu
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.network import Network
from leafpool_server.models.runtimes.accuracy import agree
from leafpool_server.models.runtimes.base import Runtime
from leafpool_server.models.runtimes.candidates import Candidates
from leafpool_server.models.runtimes.torch_runtime import TorchRuntime
from leafpool_server.models.samples import blank_leaves, probe_leaves

logger = logging.getLogger(__name__)

Openers: TypeAlias = Mapping[str, Callable[[], Runtime]]

COMPARED_BATCH = 16  # between a lone search's batches and self-play's
# A batch is large enough to show the cost of a row once it takes this many times as long as one.
LARGE_BATCH_FACTOR = 6
MIN_RUNS, MIN_TIMING_SECONDS = 3, 0.03  # for each batch size


def open_runtime(game: Game, network: Network, hardware: Hardware) -> Runtime:
    """Return the runtime that `network` keeps for all batch sizes."""
    try:
        return _fastest(game, network, hardware, choose_device(hardware))
    except UnusableGpuError as error:
        warning = fall_back_to_cpu(hardware, error)
    runtime = _fastest(game, network, hardware, CPU)
    runtime.warnings.append(warning)
    return runtime


def _fastest(game: Game, network: Network, hardware: Hardware, device: torch.device) -> Runtime:
    candidates = Candidates(game, network, hardware, device)
    openers = candidates.openers()
    gpu = None if device == CPU else torch.cuda.get_device_name(device)
    settings = hardware.thread_count, candidates.max_batch, candidates.precision
    key = ("race", network.structure, llvmlite.binding.get_host_cpu_name(), gpu, settings)
    if stored := disk_cache.read(key):
        name, cost = json.loads(stored)
        runtime = openers[name]()
        runtime.cost = BatchCost(*cost)
        return runtime
    uses_onednn = torch.backends.mkldnn.enabled
    name, runtime, settled = _race(game, openers)
    if not isinstance(runtime, TorchRuntime):
        torch.backends.mkldnn.enabled = uses_onednn  # a loser must not slow this process's training
    if settled:
        disk_cache.write(key, json.dumps([name, runtime.cost]).encode())
    return runtime


def _race(game: Game, openers: Openers) -> tuple[str, Runtime, bool]:
    """Return the fastest of those that agree with the first, and whether all had a fair try."""
    (best_name, open_first), *others = openers.items()
    best, settled = open_first(), True
    best_cost = best.cost = measure_cost(game, best)
    probe = probe_leaves(game, best.max_batch)
    exact = best.run(probe) if others else None
    for name, open_other in others:
        try:
            runtime = open_other()
            if exact is None or not agree(runtime.run(probe), exact):
                raise ModelError("its outputs differ")
            cost = runtime.cost = measure_cost(game, runtime)
        except Exception as error:  # converters and runtimes refuse with errors of any class
            logger.debug("%s cannot run this network: %s", name, error)
            settled &= not isinstance(error, OSError | MemoryError)
            continue
        if cost.seconds(COMPARED_BATCH) < best_cost.seconds(COMPARED_BATCH):
            best_name, best, best_cost = name, runtime, cost
    return best_name, best, settled


def measure_cost(game: Game, runtime: Runtime) -> BatchCost:
    """Draw a line through the time of one row and that of a large batch."""
    rows = 1
    single = seconds = _best_time(game, runtime, rows)
    while rows < runtime.max_batch and seconds < LARGE_BATCH_FACTOR * single:
        rows = min(4 * rows, runtime.max_batch)
        seconds = _best_time(game, runtime, rows)
    # The bounds keep both terms positive where noise has made the line too flat or too steep.
    per_row = min(max((seconds - single) / max(rows - 1, 1), single / 100 / rows), single)
    return BatchCost(single - per_row, per_row)


def _best_time(game: Game, runtime: Runtime, rows: int) -> float:
    """The quickest run is the one that other work on the machine has disturbed least."""
    leaves, times = blank_leaves(game, rows), list[float]()
    while len(times) < MIN_RUNS or sum(times[1:]) < MIN_TIMING_SECONDS:
        started = time.perf_counter()
        runtime.run(leaves)
        times.append(time.perf_counter() - started)
    return min(times)
