"""What a check raises when it has found a fault."""

import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from leafpool_search.errors import GameError


class FaultError(Exception):
    """One function's fault. `problem` goes on from its name, as in "encode gave ..."."""

    def __init__(self, function: str, problem: str, moves: Sequence[str], place: str = "") -> None:
        self.function, self.problem, self.moves, self.place = function, problem, moves, place

    def __str__(self) -> str:
        return f"{self.function} {self.problem}"

    @property
    def reproduction(self) -> str:
        return f"moves: {spelled(self.moves)}"


class FailedCallError(FaultError):
    """A function has raised an exception, or has given an answer that no search would take."""


class WrongReturnError(FailedCallError):
    """A compiled game's function returns what is ignored, or nothing where an answer is needed."""


class ChangedStateError(FaultError):
    """A function has changed the state that it was given, so nothing after it can be trusted."""

    def __init__(self, function: str, evidence: str, moves: Sequence[str]) -> None:
        super().__init__(function, f"changes the state that it is given: {evidence}", moves)


def spelled(moves: Sequence[str]) -> str:
    """Return the moves as a command line takes them."""
    return shlex.join(moves) or "(none)"


def fault_of(function: str, error: Exception, moves: Sequence[str]) -> FailedCallError:
    """Return the fault for an exception that a call of `function` raised."""
    place = _place(error)
    if not place and str(error).startswith(f"{function} "):  # Leafpool has refused its answer.
        return FailedCallError(function, str(error).removeprefix(f"{function} "), moves)
    cause = f"{type(error).__name__}: {error}".removesuffix(": ")
    return FailedCallError(function, f"raised {cause}", moves, place)


def load_failure(target: str, error: Exception) -> GameError:
    """Return one line on why `module:Name` did not load, with the place in the game's code."""
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, ImportError) and target.partition(":")[0].endswith(".py"):
        cause = "name the module without .py"
    place = f", at {place}" if (place := _place(error)) else ""
    return GameError(f"cannot load {target}: {cause}{place}")


def _place(error: Exception) -> str:
    """Return the deepest line in the game's own folder, and so not one in a library it called."""
    lines = [
        (Path(frame.f_code.co_filename), line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not _is_machinery(frame.f_globals.get("__name__", ""))
    ]
    own = [f"{path}:{line}" for path, line in lines if path.parent == lines[0][0].parent]
    return own[-1] if own else ""


def _is_machinery(module: str) -> bool:
    package, _, rest = module.partition(".")
    is_ours = package == "leafpool_search" and not rest.startswith("games.")
    return is_ours or package in sys.stdlib_module_names
