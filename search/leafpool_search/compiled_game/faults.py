"""The errors that a request gets when a game's function fails."""

import re

from leafpool_search.compiled import Records
from leafpool_search.compiled_game.kernels import FUNCTIONS, NOT_STARTED
from leafpool_search.errors import GameError, LeafpoolError


class CompileError(GameError):
    """Numba refuses one of the game's functions, so every request would fail."""


def kernel_fault(game: str, works: Records, error: Exception) -> LeafpoolError:
    """Return the error to report for `error`, which a kernel raised while it used `works`."""
    if (calling := works["calling"][0]) != NOT_STARTED:
        return function_fault(game, FUNCTIONS[calling], error)
    # Numba gives the cause first, and then each caller on the way to it.
    cause = re.sub(r"\x1b\[\d*m|Failed in nopython.*\n|During:(?s:.*)", "", str(error)).strip()
    advice = "`leafpool check` finds most slips, such as a missing return."
    failure = CompileError(f"the game {game} cannot be compiled: {cause}\n{advice}")
    failure.__cause__ = error
    return failure


def function_fault(game: str, function: str, error: Exception) -> LeafpoolError:
    if isinstance(error, LeafpoolError):
        return error
    failure = GameError(f"the game {game} failed in {function}: {type(error).__name__}: {error}")
    failure.__cause__ = error
    return failure
