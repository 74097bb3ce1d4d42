"""The hash table that finds the node of an information set. All searches share it."""

import numpy as np

from leafpool_search.arrays import zeros
from leafpool_search.compiled import INT, Ints, Records, inlined, kernel
from leafpool_search.core.pool import NONE

BUCKETS_PER_NODE = 2


@kernel
def bucket_of(buckets: Ints, row: int, key: np.uint64) -> int:
    """Return the bucket of a key, which is already hashed.

    One key has neighbouring buckets in neighbouring searches.
    """
    return int((np.int64(key >> np.uint64(32)) + row) & (len(buckets) - 1))


@inlined
def find(buckets: Ints, nodes: Records, row: int, key: np.uint64) -> int:
    """Return the node of search `row` that has `key`, or NONE."""
    number: int = buckets[bucket_of(buckets, row, key)]
    while number != NONE and (nodes[number].key != key or nodes[number].row != row):
        number = nodes[number].next_in_bucket
    return number


@kernel
def insert(buckets: Ints, nodes: Records, number: int) -> None:
    node = nodes[number]
    bucket = bucket_of(buckets, node.row, node.key)
    node.next_in_bucket, buckets[bucket] = buckets[bucket], number


@kernel
def remove(buckets: Ints, nodes: Records, number: int) -> None:
    node = nodes[number]
    bucket = bucket_of(buckets, node.row, node.key)
    before = buckets[bucket]
    if before == number:
        buckets[bucket] = node.next_in_bucket
        return
    while nodes[before].next_in_bucket != number:
        before = nodes[before].next_in_bucket
    nodes[before].next_in_bucket = node.next_in_bucket


def enlarged_table(buckets: Ints, nodes: Records, count: int) -> Ints:
    """Return the table with enough buckets for `count` nodes. Their number is a power of two."""
    if len(buckets) >= BUCKETS_PER_NODE * count:
        return buckets
    larger = zeros(1 << (BUCKETS_PER_NODE * count - 1).bit_length(), INT)
    _move(buckets, nodes, larger)
    return larger


@kernel
def _move(buckets: Ints, nodes: Records, larger: Ints) -> None:
    for first in buckets:
        number = first
        while number != NONE:
            following = nodes[number].next_in_bucket
            insert(larger, nodes, number)
            number = following
