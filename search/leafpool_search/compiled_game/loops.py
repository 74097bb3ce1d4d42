"""Limits that make an endless loop in a game's function fail, since nothing can interrupt one."""

# mypy: allow-untyped-calls

import itertools
import sys
from collections.abc import Callable
from typing import Any

from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions

from leafpool_search.compiled import inlined

MAX_ITERATIONS = 1_000_000  # This limits each run of a loop in a compiled function.
MAX_LINES = 5_000_000  # This limits each call of a function that is never compiled.
_ENDLESS = f"a loop has not ended after {MAX_ITERATIONS:,} iterations"


@inlined
def _incremented(iterations: int) -> int:
    if iterations >= MAX_ITERATIONS:
        raise RuntimeError(_ENDLESS)
    return iterations + 1


class CountIterations(FunctionPass):
    """Gives each loop a counter. LLVM removes it again where it knows that the loop is short."""

    _name = "leafpool_count_iterations"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        for loop in compute_cfg_from_blocks(blocks).loops().values():
            header = blocks[loop.header]
            scope, place = header.scope, header.loc
            counter, function = scope.make_temp(place), scope.make_temp(place)
            for entry in loop.entries:
                blocks[entry].insert_before_terminator(
                    ir.Assign(ir.Const(0, place), counter, place)
                )
            header.body[:0] = [
                ir.Assign(ir.Global("_incremented", _incremented, place), function, place),
                ir.Assign(ir.Expr.call(function, [counter], (), place), counter, place),
            ]
        state.func_ir._definitions = build_definitions(blocks)
        return True


register_pass(mutates_CFG=False, analysis_only=False)(CountIterations)


def call_with_line_limit(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a plain Python function, and raise inside it once it has run `MAX_LINES` lines."""
    # Tracing doubles a call's time, which the built-in games are spared. A thread has only one
    # trace function, and a debugger that has set one keeps it.
    if str(getattr(function, "__module__", "")).startswith("leafpool_search.") or sys.gettrace():
        return function(*arguments)
    lines = itertools.count()

    def trace(*_: Any) -> Any:
        if next(lines) > MAX_LINES:
            raise RuntimeError(f"it has not returned after {MAX_LINES:,} lines")
        return trace

    sys.settrace(trace)
    try:
        return function(*arguments)
    finally:
        sys.settrace(None)
