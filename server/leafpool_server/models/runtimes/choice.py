"""Gives a network the fastest runtime that its device has, and measures what a batch costs there.

Speed depends on a network's structure and not on its weights. So one race on a machine settles the
runtime for every version of the network, and its result is kept on disk.
"""

import dataclasses
import functools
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
from leafpool_server.models.hardware import AUTO, Hardware
from leafpool_server.models.network import Network
from leafpool_server.models.runtimes.accuracy import agree
from leafpool_server.models.runtimes.base import Runtime
from leafpool_server.models.runtimes.candidates import Candidates
from leafpool_server.models.runtimes.torch_runtime import TorchRuntime
from leafpool_server.models.samples import EVERY_DENSITY, blank_leaves, probe_leaves
from leafpool_server.settings import INT8

logger = logging.getLogger(__name__)

Opener: TypeAlias = Callable[[], Runtime]

COMPARED_BATCH = 16  # between a lone search's batches and self-play's
# A batch is large enough to show the cost of a row once it takes this many times as long as one.
LARGE_BATCH_FACTOR = 6
MIN_RUNS, MIN_TIMING_SECONDS = 3, 0.03  # for each batch size


def open_runtime(game: Game, network: Network, hardware: Hardware) -> Runtime:
    """Return the runtime that `network` keeps for all batch sizes."""
    warnings = []
    try:
        if (device := choose_device(hardware)) != CPU:
            return _fastest(game, network, hardware, device)
    except UnusableGpuError as error:
        warnings.append(fall_back_to_cpu(hardware, error))
    runtime = None
    if hardware.prefers_int8 and hardware.precision == AUTO:
        try:
            runtime = _fastest(game, network, dataclasses.replace(hardware, precision=INT8), CPU)
        except (ModelError, OSError, MemoryError) as error:
            warnings.append(f"running in float32 and not in int8: {error}")
    runtime = runtime or _fastest(game, network, hardware, CPU)
    runtime.warnings += warnings
    return runtime


def _fastest(game: Game, network: Network, hardware: Hardware, device: torch.device) -> Runtime:
    candidates = Candidates(game, network, hardware, device)
    openers = {name: functools.cache(each) for name, each in candidates.openers().items()}
    gpu = None if device == CPU else torch.cuda.get_device_name(device)
    settings = hardware.thread_count, candidates.max_batch, candidates.precision
    machine = llvmlite.binding.get_host_cpu_name(), gpu, settings
    uses_onednn = torch.backends.mkldnn.enabled

    if stored := disk_cache.read(key := ("race", network.structure, machine)):
        costs = {name: BatchCost(*cost) for name, cost in json.loads(stored).items()}
    else:
        costs, all_had_a_fair_try = _race(game, openers)
        if all_had_a_fair_try:
            disk_cache.write(key, json.dumps(costs).encode())
    native, *_ = openers
    for name in sorted(costs, key=lambda name: costs[name].seconds(COMPARED_BATCH)):
        verdict = ("agrees", network.content, name, machine)
        if name == native or _agrees(game, openers[name], openers[native], verdict):
            break
    runtime = openers[name]()
    runtime.cost = costs[name]
    if not isinstance(runtime, TorchRuntime):
        torch.backends.mkldnn.enabled = uses_onednn  # a loser must not slow this process's training
    return runtime


def _race(game: Game, openers: Mapping[str, Opener]) -> tuple[dict[str, BatchCost], bool]:
    """Time each runtime that can run the network, and say whether all could be tried."""
    (native, open_native), *others = openers.items()
    costs, fair = {native: measure_cost(game, open_native())}, True
    for name, open_other in others:
        try:
            costs[name] = measure_cost(game, open_other())
        except (OSError, MemoryError) as error:
            logger.warning("%s could not be tried: %s", name, error)
            fair = False
        except Exception as error:  # converters and runtimes refuse with errors of any class
            logger.debug("%s cannot run this network: %s", name, error)
    return costs, fair


def _agrees(game: Game, open_other: Opener, open_native: Opener, key: object) -> bool:
    """Check a converted network. Unlike its speed, this depends on its weights."""

    def check() -> bytes:
        probe = probe_leaves(game, EVERY_DENSITY)
        return bytes([agree(open_other().evaluate(probe), open_native().evaluate(probe))])

    try:
        if agrees := any(disk_cache.cached(key, check)):
            open_other()  # a known verdict has converted nothing, and that may still fail
        return agrees
    except (OSError, MemoryError) as error:
        logger.warning("a slower runtime serves, since converting has failed: %s", error)
        return False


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
