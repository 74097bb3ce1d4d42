"""The pure formulas of ISMCTS: the value of a leaf, the cap on candidates, and the targets."""

import math

from leafpool_search.compiled import Record, Records, kernel
from leafpool_search.core.improvement import improve_policy


@kernel
def leaf_value(config: Record, value: float, progress: float, auxiliary: float) -> float:
    """Return the weighted mean of the estimates that exist. A missing one is given as NaN."""
    total, weight = config.value_weight * value, config.value_weight
    if not math.isnan(progress):
        total, weight = total + config.progress_weight * progress, weight + config.progress_weight
    if not math.isnan(auxiliary):
        total += config.auxiliary_weight * auxiliary
        weight += config.auxiliary_weight
    return float(total / weight) if weight > 0 else 0.0


@kernel
def node_value(config: Record, node: Record) -> float:
    """Return a node's own value on the scale of its actions' Q, which includes progress."""
    return leaf_value(config, float(node.value), float(node.progress), float(node.auxiliary))


@kernel
def keep_best(choices: Records, count: int, cap: int) -> int:
    """Move up to `cap` of the first `count` choices to the front, and return how many.

    The best of each category comes before the second best of any. `choices[count]` is scratch.
    """
    for choice in choices[:count]:
        choice.category_kept = False  # whether a choice of its category has been kept
    kept = min(cap, count)
    for index in range(kept):
        best = index
        for i in range(index + 1, count):
            this, that = choices[i], choices[best]
            if this.category_kept == that.category_kept:
                if this.score > that.score:
                    best = i
            elif that.category_kept:
                best = i
        choices[count] = choices[best]
        for i in range(best, index, -1):  # shifting keeps the order of equal scores
            choices[i] = choices[i - 1]
        choices[index] = choices[count]
        for choice in choices[index + 1 : count]:
            choice.category_kept |= choice.category == choices[index].category
    return kept


@kernel
def q_policy(arms: Records, temperature: float, completed: bool) -> None:
    """Set the policy to softmax(Q / temperature) over the arms whose logit is 0, not -inf.

    An unvisited arm is left out, or if `completed` has the mean result of all visits.
    """
    visits, value_sum = 0, 0.0
    for arm in arms:
        if arm.visits > 0:
            visits, value_sum = visits + arm.visits, value_sum + arm.visits * arm.q
    unvisited_q = value_sum / visits if completed else -math.inf
    for arm in arms:
        arm.bonus = (arm.q if arm.visits > 0 else unvisited_q) / temperature
    improve_policy(arms)


@kernel
def descent_bonus(arms: Records, step_size: float, temperature: float) -> None:
    """Set each bonus to what a step of magnetic mirror descent adds to the arm's logit.

    The new policy has the most expected Q plus `temperature` times its entropy, less its KL
    divergence from the prior over `step_size`.
    """
    for arm in arms:
        arm.bonus = (arm.logit + step_size * arm.q) / (1 + step_size * temperature) - arm.logit


@kernel
def spread(arms: Records) -> tuple[float, float]:
    """Return the entropy of the policy, and its largest share."""
    entropy = top = 0.0
    for arm in arms:
        if arm.policy > 0:
            entropy, top = entropy - arm.policy * math.log(arm.policy), max(top, arm.policy)
    return entropy, top
