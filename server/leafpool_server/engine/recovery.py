"""After a batch fails, tell a broken model from a bad input, and save the rest of the batch."""

import time

import numpy as np

from leafpool_search import Evaluations, Evaluator, Game, Leaves
from leafpool_server.models.samples import blank_leaves

# A device may be short of memory for a moment, so the probe is repeated after these pauses.
PROBE_PAUSES = (0, 0.25, 0.75)


class BrokenModelError(Exception):
    """The model can evaluate nothing, and only a new process is sure to mend that."""


def recover(evaluate: Evaluator, game: Game, leaves: Leaves) -> Evaluations | None:
    """Evaluate again `leaves` on which the model has failed, or raise `BrokenModelError`.

    A row that fails alone gets NaN, which fails only the request that it belongs to. The result is
    None if every row does.
    """
    _probe(evaluate, game)
    pieces = _bisect(evaluate, leaves)
    answers = [answer for _, answer in pieces if answer is not None]
    if len(answers) < len(pieces):
        _probe(evaluate, game)  # The model may have broken meanwhile.
    if not answers:
        return None
    has_auxiliary = answers[0].auxiliary is not None
    return Evaluations.join([answer or _nans(part, has_auxiliary) for part, answer in pieces])


def _probe(evaluate: Evaluator, game: Game) -> None:
    """Raise `BrokenModelError` unless the model can evaluate the blank input of its warm-up."""
    for pause in PROBE_PAUSES:
        time.sleep(pause)
        try:
            evaluate(blank_leaves(game, 1))
            return
        except Exception as error:
            cause = type(error).__name__
    raise BrokenModelError(f"fails on every input, with {cause}")


def _bisect(evaluate: Evaluator, leaves: Leaves) -> list[tuple[Leaves, Evaluations | None]]:
    """Return the parts of `leaves` in order, each with its answer unless it is one bad row."""
    try:
        return [(leaves, evaluate(leaves))]
    except Exception:
        if len(leaves) == 1:
            return [(leaves, None)]
    middle = len(leaves) // 2
    halves = leaves.between(0, middle), leaves.between(middle, len(leaves))
    return [piece for half in halves for piece in _bisect(evaluate, half)]


def _nans(leaves: Leaves, has_auxiliary: bool) -> Evaluations:
    logits, values = (np.full(len(each), np.nan, np.float32) for each in (leaves.actions, leaves))
    return Evaluations(logits, values, values if has_auxiliary else None)
