"""Seeds for searches that bring none, and for their leaves."""

import collections
import os

import numpy as np

from leafpool_search.compiled import Bytes, Words, entry_point
from leafpool_search.noise import hash_words

SEEDS_PER_READ = 256  # a system call for each would cost a small search a tenth of its time

# Each process has a stock of its own, so that a fork does not repeat its parent's seeds.
_stocks = collections.defaultdict[int, list[int]](list)


def fresh_seed() -> int:
    """Return 63 random bits, which no earlier seed predicts. Any thread may call this."""
    stock = _stocks[os.getpid()]
    while True:
        try:
            return stock.pop()
        except IndexError:
            words = np.frombuffer(os.urandom(8 * SEEDS_PER_READ), np.uint64)
            stock.extend((words >> 1).tolist())


def leaf_seeds(search_seeds: Words, inputs: Bytes) -> Words:
    """Return a seed for each leaf, from that of its search and from its encoded input.

    So its playouts and its symmetry depend neither on the order of work, nor on what the mover
    cannot see.
    """
    seeds = search_seeds.copy()
    _mix(seeds, inputs.view(np.uint64))
    return seeds


@entry_point
def _mix(seeds: Words, rows: Words) -> None:
    for i, row in enumerate(rows):
        seeds[i] = hash_words(seeds[i], row)
