"""Random numbers as pure functions of a seed, so that no result depends on the order of work."""

import math

import numpy as np

from leafpool_search.compiled import Words, kernel

# The constants of SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's 13th mixer.
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_FACTOR = np.uint64(0x94D049BB133111EB)


@kernel
def scramble(word: np.uint64) -> np.uint64:
    """Hash `word` one-to-one, so that each of its bits affects every bit of the result."""
    word = (word ^ (word >> np.uint64(30))) * _FIRST_FACTOR
    word = (word ^ (word >> np.uint64(27))) * _SECOND_FACTOR
    return word ^ (word >> np.uint64(31))


@kernel
def draw(seed: np.uint64, index: int) -> np.uint64:
    """Return random word number `index` of the stream `seed`. It can seed further draws."""
    return scramble(scramble(seed) + np.uint64(index + 1) * _GOLDEN_GAMMA)


@kernel
def hash_words(seed: np.uint64, words: Words) -> np.uint64:
    for word in words:
        seed = scramble((seed + _GOLDEN_GAMMA) ^ word)
    return seed


@kernel
def unit_interval(word: np.uint64) -> float:
    """Map `word` to a uniform number that is never 0 or 1, so that log(-log(u)) is finite."""
    return (float(word >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def gumbel_noise(seed: np.uint64, action: int) -> float:
    """Return the standard Gumbel variate that `seed` gives to `action`."""
    return -math.log(-math.log(unit_interval(draw(seed, action))))


@kernel
def log_gamma_noise(seed: np.uint64, shape: float) -> float:
    """Return the log of a Gamma variate, which itself would underflow for a small `shape`.

    This is Marsaglia and Tsang's method (2000) for shape + 1, times U ** (1 / shape).
    """
    d = shape + 2 / 3
    index = 0
    while True:
        radius = math.sqrt(-2 * math.log(unit_interval(draw(seed, index))))
        normal = radius * math.cos(2 * math.pi * unit_interval(draw(seed, index + 1)))
        v = (1 + normal / math.sqrt(9 * d)) ** 3
        log_u = math.log(unit_interval(draw(seed, index + 2)))
        if v > 0 and log_u < normal**2 / 2 + d * (1 - v + math.log(v)):
            return math.log(d * v) + math.log(unit_interval(draw(seed, index + 3))) / shape
        index += 3
