"""Calls of a plug-in, with its answers checked: the kernels that use them check no bounds."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Ints
from leafpool_search.core.game import CHANCE
from leafpool_search.errors import GameError, LeafpoolError
from leafpool_search.plugin.rules import Action, Rules


def blame(rules: Rules[Any], error: Exception) -> LeafpoolError:
    """Return the error to report for a request in which the plug-in raised `error`."""
    if isinstance(error, LeafpoolError):
        return error
    failure = GameError(f"the game {rules.name} failed: {type(error).__name__}: {error}")
    failure.__cause__ = error
    return failure


def overrides(rules: Rules[Any], method: str) -> bool:
    """Return whether the plug-in has its own version of an optional method."""
    return getattr(getattr(rules, method), "__func__", None) is not getattr(Rules, method)


def earlier_mover(rules: Rules[Any], state: Any, taken: int) -> int:
    """Return the mover of a state that `previous_decision` gave with the logit `taken`."""
    player = mover(rules, state) if rules.payoff(state) is None else CHANCE
    if player == CHANCE or taken not in actions(rules, state):
        raise ValueError("previous_decision must give a player's decision, and a legal logit")
    return player


def payoff(rules: Rules[Any], state: Any) -> float | None:
    value = rules.payoff(state)
    return None if value is None else unit("payoff", value)


def progress(rules: Rules[Any], state: Any) -> float:
    """Return the first player's progress, or NaN if the game has none."""
    value = rules.progress(state)
    return math.nan if value is None else unit("progress", value)


def mover(rules: Rules[Any], state: Any) -> int:
    if (player := rules.mover(state)) not in (0, 1):
        require_chance(rules, player)
    return int(player)


def require_chance(rules: Rules[Any], player: object) -> None:
    """Check a mover that is neither player."""
    if not (player == CHANCE and rules.chance):
        raise ValueError(f"mover gave {player!r}, not 0, 1 or, if `chance` is set, CHANCE")


def actions(rules: Rules[Any], state: Any) -> dict[int, Action]:
    """Return a player's actions, by their logits."""
    return by_logit(rules, some_actions(rules, state))


def by_logit(rules: Rules[Any], listed: Sequence[Action]) -> dict[int, Action]:
    found = {operator.index(action.logit): action for action in listed}
    if len(found) < len(listed):
        raise ValueError("actions gave two actions the same logit")
    if rules.max_legal_actions and len(listed) > rules.max_legal_actions:
        raise ValueError(f"actions gave {len(listed)}, over the limit of {rules.max_legal_actions}")
    if min(found) < 0 or max(found) >= rules.logit_count:
        raise ValueError(f"actions gave a logit that is not from 0 to {rules.logit_count - 1}")
    return found


def are_valid_logits(rules: Rules[Any], logits: NDArray[Any], counts: Ints) -> bool:
    """Return whether `by_logit` would take the actions of many states, which have `counts` each."""
    size = int(rules.logit_count)
    if len(logits) == 0:
        return True
    if int(logits.max()) >= size or counts.max() > (rules.max_legal_actions or size):
        return False
    if np.count_nonzero(logits[1:] <= logits[:-1]) == _descents_between(logits, counts):
        return True  # Each state's logits rise, so none repeats.
    pairs = np.arange(0, len(counts) * size, size, dtype=np.int64).repeat(counts) + logits
    pairs.sort()
    return not (pairs[1:] == pairs[:-1]).any()


def _descents_between(logits: NDArray[Any], counts: Ints) -> int:
    """Count the states whose first logit is no higher than the last of the state before."""
    starts = counts[counts > 0].cumsum()[:-1]
    return int(np.count_nonzero(logits[starts] <= logits[starts - 1]))


def outcomes(rules: Rules[Any], state: Any) -> tuple[Sequence[Action], list[float]]:
    """Return the outcomes of chance, and their probabilities normalized to sum to 1."""
    listed = some_actions(rules, state)
    weights = [outcome.probability for outcome in listed]
    total = sum(weights)
    if min(weights) < 0 or not 0 < total < math.inf:
        raise ValueError("actions gave chance a probability that is negative, or none above 0")
    return listed, [weight / total for weight in weights]


def some_actions(rules: Rules[Any], state: Any) -> Sequence[Action]:
    if not (listed := rules.actions(state)):
        raise ValueError("actions gave none, though payoff says that the game goes on")
    return listed


def unit(method: str, value: float) -> float:
    if not -1 <= value <= 1:  # NaN fails too
        raise ValueError(f"{method} gave {value}, which is not between -1 and 1")
    return float(value)
