"""dlshogi's USI engine, in its build for ONNX Runtime on the CPU."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.measure import Tasks
from benchmarks.positions import Moves
from leafpool_client.usi.process import EngineProcess

BATCH_SIZES = (4, 16)
PATIENCE_SECONDS = 120
# One fresh tree and one thread for each search, which nothing ends early.
OPTIONS = {"UCT_Threads": 1, "ReuseSubtree": "false", "Mate_Root_Search": 0, "Resign_Threshold": 0}


@contextlib.contextmanager
def searches(
    executable: Path, model: Path, games: Sequence[Moves], nodes: int
) -> Iterator[dict[str, Tasks]]:
    """Yield a contender for each batch size."""
    with contextlib.ExitStack() as stack:
        contenders: dict[str, Tasks] = {}
        for size in BATCH_SIZES:
            engine = stack.enter_context(EngineProcess([str(executable)]))
            options = {"DNN_Model": model, "DNN_Batch_Size": size, **OPTIONS}
            settings = (f"setoption name {name} value {value}" for name, value in options.items())
            engine.send("usi", *settings, "isready")
            engine.read_until("readyok", PATIENCE_SECONDS)
            tasks = [functools.partial(_search, engine, moves, nodes) for moves in games]
            contenders[f"dlshogi, batches of {size}"] = tasks
        yield contenders


def _search(engine: EngineProcess, moves: Moves, nodes: int) -> int:
    """It stops after the batch that passes the limit, so count what it reports."""
    engine.send(f"position startpos moves {' '.join(moves)}", f"go nodes {nodes - 1}")
    counts = re.findall(r" nodes (\d+)", "\n".join(engine.read_until("bestmove", PATIENCE_SECONDS)))
    return int(counts[-1]) if counts else 0
