"""The random numbers of a game: 64 bits for each move, from Python's generator and its seed.

A search's seed is what `getrandbits(63)` makes of them, and an outcome of chance is picked by what
`random()` makes of them. So anyone can work out a game's numbers from its seed.
"""

import random
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Words

MOVES = 64  # The numbers of this many moves are drawn at a time.
_LOW_HALF = np.uint64(2**32 - 1)


def draw(seeds: Iterable[int], plies: Iterable[int]) -> Words:
    """Return, for each game, the words of the `MOVES` moves that follow so many plies."""
    generator, drawn = random.Random(0), []
    for seed, played in zip(seeds, plies, strict=True):
        generator.seed(seed)
        drawn.append(generator.randbytes(8 * (played + MOVES))[8 * played :])
    return np.frombuffer(b"".join(drawn), "<u8").reshape(-1, MOVES)


def search_seeds(words: Words) -> Words:
    seeds: Words = (words & _LOW_HALF) | (words >> np.uint64(33) << np.uint64(32))
    return seeds


def fractions(words: Words) -> NDArray[np.float64]:
    high, low = (words & _LOW_HALF) >> np.uint64(5), words >> np.uint64(38)
    return (high * 2.0**26 + low) * 2.0**-53
