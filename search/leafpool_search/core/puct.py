"""The formulas of AlphaZero's search (Silver et al., 2018), on the arms of one node."""

import math

import numpy as np

from leafpool_search.compiled import Records, kernel
from leafpool_search.noise import draw, log_gamma_noise


@kernel
def exploration_weight(visits: int, c_puct: float, c_puct_base: float) -> float:
    """Return the factor of prior / (1 + an action's visits) in a node with so many visits."""
    return (c_puct + math.log((visits + c_puct_base + 1) / c_puct_base)) * math.sqrt(visits)


@kernel
def log_add(a: float, b: float) -> float:
    """Return log(exp(a) + exp(b)) without overflow."""
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@kernel
def add_dirichlet_noise(arms: Records, seed: np.uint64, alpha: float, fraction: float) -> None:
    """Set each logit to the log of its prior's share, with `fraction` of that replaced by noise.

    This overwrites the bonuses.
    """
    log_total, prior_sum = -math.inf, 0.0
    for i, arm in enumerate(arms):
        arm.bonus = log_gamma_noise(draw(seed, i), alpha) if fraction > 0 else 0.0
        log_total, prior_sum = log_add(log_total, arm.bonus), prior_sum + arm.prior
    for arm in arms:
        from_prior = math.log((1 - fraction) / prior_sum) + arm.logit
        arm.logit = log_add(from_prior, math.log(fraction) + arm.bonus - log_total)


@kernel
def visit_policy(arms: Records) -> None:
    """Set the policy to the shares of the visits. With no visit, it is left as it is."""
    total = 0
    for arm in arms:
        total += arm.visits
    if total:
        for arm in arms:
            arm.policy = arm.visits / total
