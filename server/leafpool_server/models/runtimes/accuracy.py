"""How far one runtime's answers are from another's."""

import itertools
from typing import NamedTuple

import numpy as np

from leafpool_search import Evaluations, Leaves

# A lower precision that does worse than either of these has ruined the network.
MIN_AGREEMENT = 0.7
MAX_VALUE_ERROR = 0.1
MASKED_LOGIT = -1000  # anything lower is a mask, which half precision may make infinite
ROUNDING = 1e-3  # of an output's range; float32 in another order stays far under this


class Accuracy(NamedTuple):
    agreement: float  # the share of positions with the same top move
    value_error: float  # the mean, for values from -1 to 1

    @staticmethod
    def of(leaves: Leaves, actual: Evaluations, exact: Evaluations) -> "Accuracy":
        spans = itertools.starmap(slice, itertools.pairwise(leaves.offsets.tolist()))
        same = [
            exact.logits[span][actual.logits[span].argmax()] == exact.logits[span].max()
            for span in spans
            if span.start < span.stop  # shogi's declaration has no logit
        ]
        return Accuracy(float(np.mean(same)), float(np.abs(actual.values - exact.values).mean()))

    @property
    def acceptable(self) -> bool:
        return self.agreement >= MIN_AGREEMENT and self.value_error <= MAX_VALUE_ERROR

    def __str__(self) -> str:
        return (
            f"the top move is float32's in {self.agreement:.1%} of positions, "
            f"and the value is off by {self.value_error:.3f} on average"
        )


def agree(actual: Evaluations, exact: Evaluations, tolerance: float = ROUNDING) -> bool:
    """Say whether each output is within `tolerance` of the exact one, relative to its range."""
    pairs = [(actual.logits, exact.logits), (actual.values, exact.values)]
    if actual.auxiliary is not None and exact.auxiliary is not None:
        pairs.append((actual.auxiliary, exact.auxiliary))
    for pair in pairs:
        ours, theirs = np.maximum(pair, MASKED_LOGIT)
        scale = np.abs(theirs).max(initial=1, where=theirs > MASKED_LOGIT)
        if not np.allclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True):
            return False
    return True
