"""What a game's functions may call beside NumPy. Each also works when they run uncompiled."""

# mypy: allow-untyped-calls

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from leafpool_search.compiled import inlined
from leafpool_search.compiled_game.rules import Rng
from leafpool_search.noise import draw


@inlined
def randrange(rng: Rng, stop: int) -> int:
    """Return a random whole number from 0 to `stop - 1`."""
    if stop < 1:
        raise ValueError("randrange needs a stop of at least 1")
    word = rng[0]
    rng[0] = draw(word, 0)
    return int(np.int64(word >> np.uint64(1)) % np.int64(stop))


@inlined
def shuffle(rng: Rng, items: NDArray[Any]) -> None:
    """Put the numbers of a one-dimensional array into a random order."""
    for last in range(len(items) - 1, 0, -1):
        other = randrange(rng, last + 1)
        items[last], items[other] = items[other], items[last]


@inlined
def count_bits(word: int) -> int:
    """Return how many of 64 bits are set."""
    return int(_population_count(word))


@inlined
def lowest_bit(word: int) -> int:
    """Return the index of the lowest bit that is set, or 64 if none is."""
    return int(_trailing_zeros(word))


def _type_population_count(context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(*given)


def _type_trailing_zeros(context: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.cttz(*given, cgutils.false_bit)

    return types.int64(types.int64), emit


_population_count: Any = intrinsic(_type_population_count)
_trailing_zeros: Any = intrinsic(_type_trailing_zeros)
