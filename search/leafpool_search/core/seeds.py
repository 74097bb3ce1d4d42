"""Seeds for searches that bring none. No client can predict another's from its own."""

import os

import numpy as np

SEEDS_PER_READ = 256  # a system call for each would cost a small search a tenth of its time

_stock: list[int] = []
os.register_at_fork(after_in_child=_stock.clear)


def fresh_seed() -> int:
    """Return 63 random bits. Any thread may call this."""
    while True:
        try:
            return _stock.pop()
        except IndexError:
            words = np.frombuffer(os.urandom(8 * SEEDS_PER_READ), np.uint64)
            _stock.extend((words >> 1).tolist())
