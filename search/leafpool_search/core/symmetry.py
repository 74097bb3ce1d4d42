"""Changes to a position that the rules cannot tell apart, such as a board's reflection."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# It takes one position's inputs and then its logits, and returns them rearranged in that order.
Transform: TypeAlias = Callable[..., Sequence[Any]]


class Symmetry(NamedTuple):
    """For each place of a flattened array, the place from which its value comes."""

    inputs: tuple[NDArray[np.intp], ...]
    logits: NDArray[np.intp]


def symmetries_of(
    transforms: Sequence[Transform], input_shapes: Sequence[tuple[int, ...]], logit_count: int
) -> tuple[Symmetry, ...]:
    """Return what each function does to arrays that hold their own indices."""
    shapes, found = [*input_shapes, (logit_count,)], []
    for number, transform in enumerate(transforms):
        indices = [np.arange(math.prod(shape)).reshape(shape) for shape in shapes]
        moved = [np.asarray(each, np.intp) for each in transform(*indices)]
        if [each.shape for each in moved] != shapes:
            raise ValueError(f"symmetries[{number}] must return arrays of the shapes {shapes}")
        *inputs, logits = flat = [each.ravel() for each in moved]
        if any((np.sort(each) != np.arange(len(each))).any() for each in flat):
            raise ValueError(f"symmetries[{number}] must only move values, and lose none")
        found.append(Symmetry(tuple(inputs), logits))
    return tuple(found)
