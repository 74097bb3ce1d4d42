"""The random numbers of a game: 64 bits for each move, from Python's generator and its seed.

A search's seed is what `getrandbits(63)` makes of them, and an outcome of chance is picked by what
`random()` makes of them. So anyone can work out a game's numbers from its seed.

All other lots are hashes of the seed, so that drawing one shifts none of those numbers.
"""

import enum
import random
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from leafpool_search import noise
from leafpool_search.compiled import INT, Ints, Words, keeps_gil

Fractions: TypeAlias = NDArray[np.float64]

MOVES = 64  # The numbers of this many moves are drawn at a time.
_LOW_HALF = np.uint64(2**32 - 1)


class Lot(enum.IntEnum):
    """What a lot decides. The numbers are part of what a seed means, so they never change."""

    START = 0
    OPENING_LENGTH = 1
    OPENING_MOVE = 2
    FULL_SEARCH = 3
    MOVE = 4
    PLAYED_OUT = 5
    LIVE_GAME = 6


def lots(seeds: Words, lot: Lot, numbers: Ints | None = None) -> Fractions:
    """Return a number between 0 and 1 for each game: its lot of this kind and number."""
    drawn = np.empty(len(seeds))
    _draw_lots(seeds, lot.value, np.zeros(len(seeds), INT) if numbers is None else numbers, drawn)
    return drawn


@keeps_gil
def _draw_lots(seeds: Words, lot: int, numbers: Ints, drawn: Fractions) -> None:
    for i, seed in enumerate(seeds):
        drawn[i] = noise.unit_interval(noise.draw(noise.draw(seed, lot), numbers[i] + 0))


def streams(seeds: Words, lot: Lot) -> Words:
    """Return the stream from which `noise.draw` gives each game's lots of this kind."""
    drawn = np.empty_like(seeds)
    _draw_streams(seeds, lot.value, drawn)
    return drawn


@keeps_gil
def _draw_streams(seeds: Words, lot: int, drawn: Words) -> None:
    for i, seed in enumerate(seeds):
        drawn[i] = noise.draw(seed, lot)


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


def fractions(words: Words) -> Fractions:
    high, low = (words & _LOW_HALF) >> np.uint64(5), words >> np.uint64(38)
    return (high * 2.0**26 + low) * 2.0**-53
