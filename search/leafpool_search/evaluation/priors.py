"""A network's outputs as its callers read them."""

import math

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Bools, Floats, Ints, entry_point, kernel
from leafpool_search.evaluation.leaves import Evaluations, Leaves

NOT_FINITE = "the model failed on this input, or gave a logit or value that is not finite"


def finite_rows(leaves: Leaves, evaluations: Evaluations) -> Bools:
    finite = np.empty(len(leaves), np.bool_)
    _check_rows(leaves.offsets, evaluations.logits, evaluations.values, finite)
    return finite


def priors(leaves: Leaves, logits: Floats) -> NDArray[np.float64]:
    """Return the softmax of each row's logits."""
    out = np.empty(len(logits))
    _softmax_rows(leaves.offsets, logits, out)
    return out


@kernel
def is_finite(logits: Floats, value: float) -> bool:
    finite = math.isfinite(value)
    for i in range(len(logits)):  # with no branch, so that it is vectorized
        finite &= abs(logits[i]) < np.float32(math.inf)
    return finite


@entry_point
def _check_rows(offsets: Ints, logits: Floats, values: Floats, finite: Bools) -> None:
    for row, value in enumerate(values):
        finite[row] = is_finite(logits[offsets[row] : offsets[row + 1]], value)


@entry_point
def _softmax_rows(offsets: Ints, logits: Floats, out: NDArray[np.float64]) -> None:
    for row in range(len(offsets) - 1):
        actions = range(offsets[row], offsets[row + 1])
        highest, total = -math.inf, 0.0
        for i in actions:
            highest = max(highest, logits[i])
        for i in actions:
            out[i] = math.exp(logits[i] - highest)
            total += out[i]
        for i in actions:
            out[i] /= total
