"""The memory of a compiled game: its state, and the scratch record that its kernels work in.

Arrays inside a record have their shapes in its type, so the compiler can drop most index checks.
Some fields lie over others, so that the same bytes can be cleared, copied and packed by the word.
Numba allows no array of bools in a record, so those are kept as bytes.
"""

import math
from typing import Any

import numpy as np

from leafpool_search.compiled import INT, record
from leafpool_search.compiled_game.rules import CompiledRules
from leafpool_search.evaluation.layout import WORD_BYTES, InputLayout, InputTensor, Packing

WORD_BITS = 8 * WORD_BYTES
MAX_STATE_BYTES = 2**16


def input_layout(rules: CompiledRules) -> InputLayout:
    packing = Packing.FLOAT32 if rules.encoding == "floats" else Packing.BIT_PER_CELL
    return InputLayout((InputTensor(tuple(rules.input_shape), packing, rules.channels_last),))


def state_dtype(rules: CompiledRules) -> np.dtype[np.void]:
    """Return the game's fields, with the slot of the root that a state comes from."""
    kinds = {name: np.dtype(kind) for name, kind in rules.state.items()}
    for name, kind in kinds.items():
        if kind.shape and kind.base == np.bool_:
            kinds[name] = np.dtype((np.int8, kind.shape))
        if name.startswith("_") or kind.base.kind not in "biuf":
            raise ValueError(f"state: {name!r} must hold numbers, and may not start with _")
    if (fields := record(**kinds, _root=np.int32)).itemsize > MAX_STATE_BYTES:
        raise ValueError(f"state: {fields.itemsize} bytes are over the limit of {MAX_STATE_BYTES}")
    return _overlaid(fields, "_words")


def work_dtype(rules: CompiledRules) -> np.dtype[np.void]:
    moves = max(len(rules.actions), len(rules.outcomes))
    row_words = input_layout(rules).row_bytes // WORD_BYTES
    planes = {
        "floats": (np.float32, tuple(rules.input_shape)),
        "bools": (np.uint8, tuple(rules.input_shape)),
        "words": (np.int64, (row_words,)),
    }[rules.encoding]
    return record(
        state=state_dtype(rules),  # It comes first, so that a position's bytes can be put there.
        rng=(np.uint64, (1,)),
        legal=_overlaid(record(mask=(np.uint8, (moves,))), "words"),
        input=_overlaid(record(planes=planes), "words"),
        legal_bits=(np.uint64, (math.ceil(moves / WORD_BITS),)),
        row=(np.uint64, (row_words,)),
        weights=(np.int64, (max(1, len(rules.outcomes)),)),  # These are parallel to `moves`.
        moves=(np.int32, (moves,)),
        # Each action has a bit for each playout from a leaf, and each playout has a result.
        taken=(np.uint64, (len(rules.actions),)),
        taken_first=(np.uint64, (len(rules.actions),)),
        results=(np.float64, (WORD_BITS,)),
        index=np.int32,  # The kernel is at this item of its batch.
        calling=np.int32,  # It last called this one of `kernels.FUNCTIONS`.
    )


def place_of(dtype: Any, field: str) -> int:
    """Return where an int32 field lies, if the record is read as an array of those."""
    return int(dtype.fields[field][1] // INT.itemsize)


def _overlaid(dtype: np.dtype[np.void], name: str) -> np.dtype[np.void]:
    """Return `dtype` padded to whole words, with one more field that holds all of those."""
    count = math.ceil(dtype.itemsize / WORD_BYTES)
    fields: Any = dict(dtype.fields or {})
    fields[name] = np.dtype((np.uint64, (count,))), 0
    formats, offsets = zip(*fields.values(), strict=True)
    layout: Any = {"names": list(fields), "formats": formats, "offsets": offsets}
    overlaid: np.dtype[np.void] = np.dtype(layout, align=True)
    return overlaid
