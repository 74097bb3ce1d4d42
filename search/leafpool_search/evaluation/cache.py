"""An evaluation cache, which also removes the duplicate rows of a batch.

Evaluations are written to a ring buffer, so the oldest go first and no entry needs freeing. A hash
table says where in the ring each key is. A cache serves one network, and threads may share it.
"""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leafpool_search.compiled import (
    FLOAT,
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
from leafpool_search.evaluation.layout import InputLayout
from leafpool_search.evaluation.leaves import Evaluations, Leaves
from leafpool_search.evaluation.priors import is_finite
from leafpool_search.noise import scramble

KEY = record(low=np.uint64, high=np.uint64)
ENTRY = record(key=KEY, start=np.int64)  # `start` counts floats ever written; 0 is no entry
WAYS = 4  # the entries that a key may take
HEADS = 2  # an evaluation is its value, its auxiliary value, then its logits
MEAN_ACTIONS = 64  # an upper estimate, which splits the memory between table and ring
CACHED = -1  # in place of a row among the misses


class _Store(NamedTuple):
    table: Records  # [buckets, WAYS]
    ring: Floats
    written: Ints  # [1]: the `start` of the next evaluation


class _Outputs(NamedTuple):
    """`Evaluations`, as kernels take them."""

    logits: Floats
    values: Floats
    auxiliary: Floats

    @staticmethod
    def empty(leaves: Leaves) -> "_Outputs":
        rows = len(leaves)
        return _Outputs(*[np.empty(size, FLOAT) for size in (len(leaves.actions), rows, rows)])


@dataclass(slots=True)
class Lookup:
    """Leaves whose evaluation is complete once the network has answered `misses`."""

    leaves: Leaves
    misses: Leaves
    hits: int
    keys: Records  # starts with the keys of the misses
    sources: Ints  # for each leaf, its row among the misses, or `CACHED`
    outputs: _Outputs | None  # with the hits filled in; None if `misses` is `leaves`


class EvaluationCache:
    """Holds float32 outputs in at most `size` bytes. With 0 it only removes duplicates."""

    def __init__(self, layout: InputLayout, logit_count: int, size: int) -> None:
        typical_bytes = 4 * (HEADS + min(logit_count, MEAN_ACTIONS))
        buckets = size // (WAYS * (ENTRY.itemsize + typical_bytes))
        table = np.zeros((buckets, WAYS), ENTRY)
        ring = np.zeros((size - table.nbytes) // 4 if buckets else 0, np.float32)
        pieces = layout.as_floats.row_bytes // 4 + logit_count + 1
        self._salts = np.random.default_rng().integers(2**64, size=(2, pieces), dtype=np.uint64)
        self._store = _Store(table, ring, np.ones(1, np.int64))
        self._lock = threading.Lock()  # Hashing is most of the work, and needs no lock.
        self._has_auxiliary = False

    def look_up(self, leaves: Leaves) -> Lookup:
        inputs, offsets, actions = leaves.inputs, leaves.offsets, leaves.actions
        count, outputs = len(inputs), None
        keys, sources = np.empty(count, KEY), np.zeros(count, np.int32)
        _hash_rows(self._salts, inputs, offsets, actions, keys)
        if len(self._store.ring):
            outputs = _Outputs.empty(leaves)
            with self._lock:
                _recall(self._store, keys, offsets, sources, outputs)
        scratch = np.empty(5 * count + 1, np.int32)
        missed, hits = _number_misses(keys, sources, scratch[:count], scratch[count:])
        if missed == count:
            return Lookup(leaves, leaves, 0, keys, sources, None)
        misses = _selected(leaves, scratch[:missed])
        return Lookup(leaves, misses, hits, keys, sources, outputs or _Outputs.empty(leaves))

    def complete(self, lookup: Lookup, fresh: Evaluations | None) -> Evaluations:
        """Return the evaluations of all the leaves, and store `fresh`, those of the misses."""
        outputs, sources, offsets = lookup.outputs, lookup.sources, lookup.misses.offsets
        if fresh is not None:
            self._has_auxiliary = fresh.auxiliary is not None
            auxiliary = fresh.values if fresh.auxiliary is None else fresh.auxiliary
            answers = _Outputs(fresh.logits, fresh.values, auxiliary)
            if len(self._store.ring):
                with self._lock:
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
    inputs = leaves.inputs.take(rows, 0)
    return Leaves(leaves.layout, inputs, offsets, actions[: offsets[-1]], leaves.logit_count)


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
    """Return a multilinear hash. With secret salts, two rows collide with odds under 2**-32."""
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
    """Return the index in the ring of the evaluation of `key`, or -1."""
    for entry in store.table[_bucket(store, key)]:
        if _same(entry.key, key) and store.written[0] - entry.start <= len(store.ring):
            return int(entry.start % len(store.ring))
    return -1


@entry_point
def _hash_rows(salts: Words, inputs: Bytes, offsets: Ints, actions: Ints, keys: Records) -> None:
    for row, pieces in enumerate(inputs.view(np.uint32)):
        legal = actions[offsets[row] : offsets[row + 1]]
        keys[row].low = _digest(salts[0], pieces, legal)
        keys[row].high = _digest(salts[1], pieces, legal)


@entry_point
def _recall(store: _Store, keys: Records, offsets: Ints, sources: Ints, out: _Outputs) -> None:
    """Copy out the evaluations that the cache has, and mark their leaves as `CACHED`."""
    for row, key in enumerate(keys):
        at = _find(store, key)
        if at >= 0:
            start, end, sources[row] = offsets[row], offsets[row + 1], CACHED
            out.values[row], out.auxiliary[row] = store.ring[at], store.ring[at + 1]
            _copy(store.ring[at + HEADS : at + HEADS + end - start], out.logits[start:])


@entry_point
def _number_misses(keys: Records, sources: Ints, firsts: Ints, seen: Ints) -> tuple[int, int]:
    """Map each uncached leaf to a distinct miss, and return the numbers of misses and hits.

    The keys of the misses move to the front, and `firsts` gets the first leaf of each. `seen` is
    scratch space for a hash table of the misses.
    """
    seen[:] = 0
    missed = hits = 0
    for row, key in enumerate(keys):
        if sources[row] == CACHED:
            hits += 1
            continue
        slot = np.int64(key.high % np.uint64(len(seen)))
        while seen[slot] and not _same(keys[seen[slot] - 1], key):
            slot = (slot + 1) % len(seen)
        if not seen[slot]:
            firsts[missed], keys[missed] = row, key
            seen[slot] = missed = missed + 1
        sources[row] = seen[slot] - 1
    return missed, hits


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
