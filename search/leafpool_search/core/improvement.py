"""Policy improvement as in Danihelka et al., "Policy improvement by planning with Gumbel".

The formulas work on the arms of one node: an array with a record for each action.
"""

import math

import numpy as np

from leafpool_search.compiled import Record, Records, inlined, kernel, record

ARM = record(
    logit=np.float64,
    prior=np.float64,  # exp(logit); only ratios of priors matter here
    q=np.float64,  # the mean result of the visits; `complete_q` fills in the others
    bonus=np.float64,  # sigma(completed Q), from `transform_q`
    policy=np.float64,  # from `improve_policy`
    visits=np.int32,
    source=np.int32,  # for the caller: the node or edge that this arm stands for
)
MIN_Q_RANGE = 1e-8


@kernel
def sigma(q: float, max_visits: int, c_visit: float, c_scale: float) -> float:
    """Return what a Q value is worth in logits, which grows with the search's visits."""
    return (c_visit + max_visits) * c_scale * q


@inlined
def mixed_value(arms: Records, raw_value: float) -> float:
    """Return the network's value, mixed with the prior-weighted Q of the visited actions."""
    visits = visited = 0
    prior_sum = weighted_q_sum = q_sum = 0.0
    for arm in arms:
        if arm.visits > 0:
            visits += arm.visits
            visited += 1
            prior_sum += arm.prior
            weighted_q_sum += arm.prior * arm.q
            q_sum += arm.q
    if visits == 0:
        return raw_value
    # Noise can send every visit to actions whose priors underflow to zero.
    visited_q = weighted_q_sum / prior_sum if prior_sum > 0 else q_sum / visited
    return (raw_value + visits * visited_q) / (1 + visits)


@inlined
def complete_q(arms: Records, raw_value: float) -> None:
    """Give each unvisited action the mixed value as its Q."""
    value = mixed_value(arms, raw_value)
    for arm in arms:
        if arm.visits == 0:
            arm.q = value


@inlined
def transform_q(arms: Records, config: Record, min_range: float = 0.0) -> None:
    """Set each bonus to sigma(Q), under the config's c_visit, c_scale and rescale_values.

    Rescaling stretches a range of Q that is under `min_range` only as it would that one.
    """
    max_visits = 0
    for arm in arms:
        max_visits = max(max_visits, arm.visits)
    low, stretch = _unit_range(arms, min_range) if config.rescale_values else (0.0, 1.0)
    for arm in arms:
        arm.bonus = sigma((arm.q - low) * stretch, max_visits, config.c_visit, config.c_scale)


@kernel
def _unit_range(arms: Records, min_range: float) -> tuple[float, float]:
    """Return the lowest Q, and the factor that scales the range of Q to 1."""
    low, high = math.inf, -math.inf
    for arm in arms:
        low, high = min(low, arm.q), max(high, arm.q)
    return low, 1 / max(high - low, min_range, MIN_Q_RANGE)


@inlined
def improve_policy(arms: Records) -> None:
    """Set the policy to softmax(logit + bonus)."""
    highest = -math.inf
    for arm in arms:
        highest = max(highest, arm.logit + arm.bonus)
    total = 0.0
    for arm in arms:
        arm.policy = math.exp(arm.logit + arm.bonus - highest)
        total += arm.policy
    scale = 1 / total
    for arm in arms:
        arm.policy *= scale


@kernel
def expected_value(arms: Records) -> float:
    """Return the expectation of Q under the policy."""
    value = 0.0
    for arm in arms:
        value += arm.policy * arm.q
    return value
