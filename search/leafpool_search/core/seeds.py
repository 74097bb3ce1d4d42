"""Seeds for searches that bring none. No client can predict another's from its own."""

import collections
import os

import numpy as np

SEEDS_PER_READ = 256  # a system call for each would cost a small search a tenth of its time

# Each process has a stock of its own, so that a fork does not repeat its parent's seeds.
_stocks = collections.defaultdict[int, list[int]](list)


def fresh_seed() -> int:
    """Return 63 random bits. Any thread may call this."""
    stock = _stocks[os.getpid()]
    while True:
        try:
            return stock.pop()
        except IndexError:
            words = np.frombuffer(os.urandom(8 * SEEDS_PER_READ), np.uint64)
            stock.extend((words >> 1).tolist())
