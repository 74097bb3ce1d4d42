"""Timing contenders fairly, and the rows that come of it."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

# Each is prepared beforehand, does one batch of work, and returns how much it really did.
Tasks: TypeAlias = Sequence[Callable[[], int]]


@dataclass(frozen=True)
class Options:
    seed: int = 0
    rounds: int = 5
    seconds: float = 0.4
    dlshogi: Path | None = None  # its executable
    baseline: Path | None = None  # the source tree of another commit
    minizero: Path | None = None  # its executable
    clock: Callable[[], float] = time.perf_counter


class Peer(NamedTuple):
    name: str
    value: float


class Row(NamedTuple):
    work: str
    unit: str
    leafpool: float
    peer: Peer | None = None


def race(
    work: str, unit: str, leafpool: Tasks, peers: Mapping[str, Tasks], options: Options
) -> Row:
    """Leafpool's best rate, and the fastest peer's."""
    ours, *theirs = best_rates([leafpool, *peers.values()], options)
    fastest = max(map(Peer, peers, theirs), key=lambda peer: peer.value, default=None)
    return Row(work, unit, ours, fastest)


def best_rates(contenders: Sequence[Tasks], options: Options) -> list[float]:
    """The contenders take turns, so that a busy moment does not fall on one alone."""
    cycles = [itertools.cycle(tasks) for tasks in contenders]
    for tasks in cycles:
        next(tasks)()  # compiles and allocates
    rounds = [[_rate(tasks, options) for tasks in cycles] for _ in range(options.rounds)]
    return list(map(max, zip(*rounds, strict=True)))


def _rate(tasks: Iterator[Callable[[], int]], options: Options) -> float:
    done, start = 0, options.clock()
    while (elapsed := options.clock() - start) < options.seconds:
        done += next(tasks)()
    return done / elapsed
