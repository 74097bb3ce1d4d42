"""Spares a network the rows that it has seen before, or that one batch holds twice.

Evaluations are written round a ring, so the oldest go first and no entry needs freeing. A table
says where in the ring each key is. A cache serves one network and belongs to one thread.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import (
    Bytes,
    Floats,
    Ints,
    Record,
    Records,
    Words,
    entry_point,
    kernel,
    record,
)
from leafpool_search.game import Game
from leafpool_search.leaves import Evaluations, Leaves
from leafpool_search.noise import scramble
from leafpool_search.priors import is_finite

KEY = record(low=np.uint64, high=np.uint64)
ENTRY = record(key=KEY, start=np.int64)  # `start` counts floats ever written; 0 is no entry
WAYS = 4  # the entries that a key may take
HEADS = 2  # an evaluation is its value, its auxiliary value, then its logits
MEAN_ACTIONS = 64  # at most, which sets how the memory is split between table and ring
CACHED = -1  # in place of a row among the misses


class _Store(NamedTuple):
    table: Records  # [buckets, WAYS]
    ring: Floats
    written: Ints  # [1]: the `start` of the next evaluation
    salts: Words  # [2, pieces]


class _Scratch(NamedTuple):
    """What one look-up notes as it goes."""

    firsts: Ints  # for each miss, the first leaf that has its key
    places: NDArray[np.int64]  # for each leaf that is cached, where in the ring
    seen: Ints  # a hash table of the misses, each as its number plus one

    @staticmethod
    def for_rows(count: int) -> "_Scratch":
        seen = np.empty(4 * count + 1, np.int32)
        return _Scratch(np.empty(count, np.int32), np.empty(count, np.int64), seen)


class _Outputs(NamedTuple):
    """`Evaluations`, as kernels take them."""

    logits: Floats
    values: Floats
    auxiliary: Floats


@dataclass(slots=True)
class Lookup:
    """Leaves whose evaluation is complete once the network has answered `misses`."""

    leaves: Leaves
    misses: Leaves
    hits: int
    keys: Records  # from the start, those of the misses
    sources: Ints  # for each leaf, its row among the misses, or `CACHED`
    outputs: _Outputs | None  # with the hits filled in; None if `misses` is `leaves`


class EvaluationCache:
    """Holds float32 outputs in at most `size` bytes. With 0 it only removes duplicates."""

    def __init__(self, game: Game, size: int) -> None:
        typical_bytes = 4 * (HEADS + min(game.max_legal_actions, MEAN_ACTIONS))
        buckets = size // (WAYS * (ENTRY.itemsize + typical_bytes))
        table = np.zeros((buckets, WAYS), ENTRY)
        ring = np.zeros((size - table.nbytes) // 4 if buckets else 0, np.float32)
        pieces = game.layout.as_floats.row_bytes // 4 + game.logit_count + 1
        salts = np.random.default_rng().integers(2**64, size=(2, pieces), dtype=np.uint64)
        self._store = _Store(table, ring, np.ones(1, np.int64), salts)
        self._has_auxiliary = False
        self._scratch = _Scratch.for_rows(0)

    def look_up(self, leaves: Leaves) -> Lookup:
        inputs, offsets, actions = leaves.inputs, leaves.offsets, leaves.actions
        count = len(inputs)
        if count > len(self._scratch.firsts):
            self._scratch = _Scratch.for_rows(2 * count)
        keys, sources = np.empty(count, KEY), np.empty(count, np.int32)
        missed, hits = _look_up(self._store, self._scratch, inputs, offsets, actions, keys, sources)
        if missed == count:
            return Lookup(leaves, leaves, 0, keys, sources, None)
        outputs = _Outputs(*[np.empty(size, np.float32) for size in (len(actions), count, count)])
        _recall(self._store.ring, sources, self._scratch.places, offsets, outputs)
        misses = _selected(leaves, self._scratch.firsts[:missed])
        return Lookup(leaves, misses, hits, keys, sources, outputs)

    def complete(self, lookup: Lookup, fresh: Evaluations | None) -> Evaluations:
        """The evaluations of all the leaves, given those of the misses if there are any."""
        outputs, sources, offsets = lookup.outputs, lookup.sources, lookup.misses.offsets
        if fresh is not None:
            self._has_auxiliary = fresh.auxiliary is not None
            auxiliary = fresh.values if fresh.auxiliary is None else fresh.auxiliary
            answers = _Outputs(fresh.logits, fresh.values, auxiliary)
            if len(self._store.ring):
                _remember(self._store, lookup.keys, offsets, answers)
            if outputs is None:
                return fresh
            _spread(sources, offsets, answers, lookup.leaves.offsets, outputs)
        assert outputs is not None
        return Evaluations(
            outputs.logits,
            outputs.values,
            outputs.auxiliary if self._has_auxiliary else None,
            cached=sources == CACHED,
        )


def _selected(leaves: Leaves, rows: Ints) -> Leaves:
    offsets, actions = np.zeros(len(rows) + 1, np.int32), np.empty_like(leaves.actions)
    _select_actions(leaves.offsets, leaves.actions, rows, offsets, actions)
    return Leaves(leaves.layout, leaves.inputs.take(rows, 0), offsets, actions[: offsets[-1]])


@entry_point
def _select_actions(offsets: Ints, actions: Ints, rows: Ints, ends: Ints, out: Ints) -> None:
    for i, row in enumerate(rows):
        ends[i + 1] = ends[i] + _copy(actions[offsets[row] : offsets[row + 1]], out[ends[i] :])


@kernel
def _copy(source: Floats | Ints, target: Floats | Ints) -> int:
    for i in range(len(source)):
        target[i] = source[i]
    return len(source)


@kernel
def _digest(salts: Words, pieces: Ints, actions: Ints) -> np.uint64:
    """A multilinear hash: with secret salts, any two rows agree with odds under 2**-32."""
    total = salts[-1] * np.uint64(len(pieces))
    for i, piece in enumerate(pieces):
        total += salts[i] * np.uint64(piece)
    salts = salts[len(pieces) :]
    for i, action in enumerate(actions):
        total += salts[i] * np.uint64(action + 1)
    return scramble(total)


@kernel
def _same(key: Record, other: Record) -> bool:
    return bool(key.low == other.low and key.high == other.high)


@kernel
def _bucket(store: _Store, key: Record) -> int:
    return int(key.low % np.uint64(len(store.table)))


@kernel
def _find(store: _Store, key: Record) -> int:
    """Where in the ring the evaluation of `key` is, or -1."""
    if len(store.table):
        for entry in store.table[_bucket(store, key)]:
            if _same(entry.key, key) and store.written[0] - entry.start <= len(store.ring):
                return int(entry.start % len(store.ring))
    return -1


@entry_point
def _look_up(
    store: _Store,
    scratch: _Scratch,
    inputs: Bytes,
    offsets: Ints,
    actions: Ints,
    keys: Records,
    sources: Ints,
) -> tuple[int, int]:
    """Gives each leaf its source and each miss its key. Counts the misses and the hits."""
    seen = scratch.seen[: 4 * len(inputs) + 1]
    seen[:] = 0
    missed = hits = 0
    for row, pieces in enumerate(inputs.view(np.uint32)):
        legal, key = actions[offsets[row] : offsets[row + 1]], keys[missed]
        key.low = _digest(store.salts[0], pieces, legal)
        key.high = _digest(store.salts[1], pieces, legal)
        scratch.places[row] = _find(store, key)
        if scratch.places[row] >= 0:
            sources[row], hits = CACHED, hits + 1
            continue
        slot = np.int64(key.high % np.uint64(len(seen)))
        while seen[slot] and not _same(keys[seen[slot] - 1], key):
            slot = (slot + 1) % len(seen)
        if not seen[slot]:
            scratch.firsts[missed] = row
            seen[slot] = missed = missed + 1
        sources[row] = seen[slot] - 1
    return missed, hits


@entry_point
def _recall(
    ring: Floats, sources: Ints, places: NDArray[np.int64], offsets: Ints, out: _Outputs
) -> None:
    for row, source in enumerate(sources):
        if source == CACHED:
            start, end, at = offsets[row], offsets[row + 1], places[row]
            out.values[row], out.auxiliary[row] = ring[at], ring[at + 1]
            _copy(ring[at + HEADS : at + HEADS + end - start], out.logits[start:])


@entry_point
def _remember(store: _Store, keys: Records, offsets: Ints, answers: _Outputs) -> None:
    ring = store.ring
    for row, key in enumerate(keys[: len(answers.values)]):
        logits = answers.logits[offsets[row] : offsets[row + 1]]
        value, auxiliary = answers.values[row], answers.auxiliary[row]
        size = HEADS + len(logits)
        if size > len(ring) or not is_finite(logits, value + auxiliary):
            continue
        at = store.written[0] % len(ring)
        if at + size > len(ring):  # an evaluation never wraps round
            store.written[0] += len(ring) - at
            at = 0
        ring[at], ring[at + 1] = value, auxiliary
        _copy(logits, ring[at + HEADS :])
        bucket = store.table[_bucket(store, key)]
        oldest = bucket[0]
        for entry in bucket:
            if entry.start < oldest.start:
                oldest = entry
        oldest.key, oldest.start = key, store.written[0]
        store.written[0] += size


@entry_point
def _spread(sources: Ints, starts: Ints, answers: _Outputs, offsets: Ints, out: _Outputs) -> None:
    for row, source in enumerate(sources):
        if source != CACHED:
            out.values[row], out.auxiliary[row] = answers.values[source], answers.auxiliary[source]
            _copy(answers.logits[starts[source] : starts[source + 1]], out.logits[offsets[row] :])
