"""MiniZero's Gumbel search on its Hex, as a program whose network costs nothing.

MiniZero has no such program, so it takes a short `main` around its `ZeroActor`, which reads lines:

- `position CELL ...` keeps the position after these moves. Black joins the left to the right.
- `go FIRST COUNT SIMULATIONS` searches so many of the kept positions, one after the other, and
  then prints `simulations TOTAL`, without the roots' evaluations.
- `quit` ends it.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.measure import Tasks
from benchmarks.positions import Moves
from leafpool_client.usi.process import EngineProcess
from leafpool_search.games.hex import ACTIONS, SIZE

NAME = "MiniZero"
PATIENCE_SECONDS = 120


@contextlib.contextmanager
def searches(
    executable: Path, batches: list[list[Moves]], simulations: int
) -> Iterator[tuple[Tasks, Callable[[], float]]]:
    """Yield the contender, and a clock of the CPU seconds that its process has spent."""
    with EngineProcess([str(executable)]) as engine:
        size, process = len(batches[0]), psutil.Process(engine.process.pid)
        for batch in batches:
            engine.send(*(f"position {' '.join(map(str, _cells(moves)))}" for moves in batch))

        def search(first: int) -> int:
            engine.send(f"go {first} {size} {simulations}")
            return int(engine.read_until("simulations", PATIENCE_SECONDS)[-1].split()[1])

        tasks = [functools.partial(search, size * i) for i in range(len(batches))]
        yield tasks, lambda: sum(process.cpu_times()[:2])


def _cells(moves: Moves) -> list[int]:
    """Turn the board by a quarter. MiniZero spells a swap as the first move again."""
    cells = [ACTIONS.index(moves[0] if move == "swap" else move) for move in moves]
    return [(SIZE - 1 - cell % SIZE) * SIZE + cell // SIZE for cell in cells]
