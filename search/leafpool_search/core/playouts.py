"""The seeds of random playouts, which give leaves their values where there is no network."""

import numpy as np

from leafpool_search.compiled import Bytes, Words, entry_point
from leafpool_search.noise import hash_words


def playout_seeds(search_seeds: Words, inputs: Bytes) -> Words:
    """Return a seed for each leaf, from that of its search and from its encoded input.

    So its value depends neither on the order of work, nor on what the mover cannot see.
    """
    seeds = search_seeds.copy()
    _mix(seeds, inputs.view(np.uint64))
    return seeds


@entry_point
def _mix(seeds: Words, rows: Words) -> None:
    for i, row in enumerate(rows):
        seeds[i] = hash_words(seeds[i], row)
