"""Every pair of root selection and policy target, and the formulas as public functions."""

import math

import numpy as np
import pytest

from leafpool_search import InvalidInputError, ISMCTSConfig
from leafpool_search.ismcts import (
    PolicyTarget,
    RootSelection,
    candidate_action_indices,
    leaf_value_from_decision,
    q_distribution,
    visit_distribution,
)
from support.worlds import Worlds, bandit, search

PAYOFFS = np.array([0.1, 0.3, -0.7, 0.9, 0.8])
PRIORS = np.array([0.6, 0.2, 0.15, 0.04, 0.01])  # the cap leaves out the last
HALVING, DESCENT = RootSelection.GUMBEL_SEQUENTIAL_HALVING, RootSelection.MIRROR_DESCENT


def softmax(scores):
    weights = np.exp(np.array(scores) - max(scores))
    return weights / weights.sum()


def six_simulations(selection, target):
    rules = Worlds(bandit(*PAYOFFS.tolist(), logits=tuple(np.log(PRIORS))))
    settings = {"c_puct": 4, "max_root_candidates": 4, "q_temperature": 0.5, "gumbel_scale": 0}
    return search(rules, 1, 6, root_selection=selection, policy_target=target, **settings)


def plain_puct():
    """The visits, from the formula alone. An unvisited action has the mixed value."""
    visits = np.zeros(4)
    for offers in range(1, 7):
        priors, seen = PRIORS[:4], visits > 0
        mean = priors[seen] @ PAYOFFS[:4][seen] / priors[seen].sum() if seen.any() else 0
        q = np.where(seen, PAYOFFS[:4], visits.sum() * mean / (1 + visits.sum()))
        visits[np.argmax(q + 4 * priors / 0.99 * math.sqrt(offers) / (1 + visits))] += 1
    return [*visits, 0]


@pytest.mark.parametrize("selection", RootSelection)
@pytest.mark.parametrize("target", PolicyTarget)
def test_each_pair_of_selection_and_target(selection, target):
    needed = HALVING if target.needs_halving else DESCENT if target == DESCENT else selection
    if selection is not needed:
        with pytest.raises(InvalidInputError, match=f"policy_target: {target} needs"):
            six_simulations(selection, target)
        return
    result = six_simulations(selection, target)

    # Halving plays 4 x 1, after which sigma is 5.1 (Q + 0.7) / 1.6 and the scores are 2.04, 1.58,
    # -1.90 and 1.88. After 2 x 1, sigma is 5.2 times that, and a still leads d by 2.09 to 1.98.
    visits = np.array(
        {HALVING: [2, 1, 1, 2, 0], DESCENT: [2, 2, 1, 1, 0]}.get(selection, plain_puct())
    )
    assert result.visits.tolist() == visits.tolist()
    if selection is not DESCENT:  # That draws its move.
        assert result.action == ("b" if selection is RootSelection.Q_VALUE else "a")

    seen = visits > 0
    mixed = 6 * (PRIORS[seen] @ PAYOFFS[seen] / PRIORS[seen].sum()) / 7
    completed = np.where(seen, PAYOFFS, mixed)
    assert result.q_values == pytest.approx(completed, abs=1e-6)
    expected = {
        "visit": visits / 6,
        "mirror_descent": softmax((np.log(PRIORS) + 1.25 * completed) / (1 + 1.25 * 0.015)),
        "q_softmax": softmax(np.where(seen, PAYOFFS, -np.inf) / 0.5),
        "completed_q": [*softmax(np.where(seen, PAYOFFS, visits @ PAYOFFS / 6)[:4] / 0.5), 0],
        "gumbel_q": softmax([0.2, -np.inf, -np.inf, 1.8, -np.inf]),
        "gumbel_completed_q": softmax(np.log(PRIORS) + 5.2 * (completed + 0.7) / 1.6),
    }
    assert result.policy == pytest.approx(expected[target], abs=1e-6)

    # The diagnostics describe the search, whatever the target is.
    stats, shares, by_q = result.diagnostics, visits[seen] / 6, softmax(PAYOFFS[seen] / 0.5)
    assert stats.visit_entropy == pytest.approx(-shares @ np.log(shares))
    assert stats.q_entropy == pytest.approx(-by_q @ np.log(by_q))
    assert (stats.visit_top_share, stats.q_top_share) == pytest.approx((shares.max(), by_q.max()))


def test_the_default_target_suits_the_selection():
    assert ISMCTSConfig().target == "gumbel_completed_q"
    assert ISMCTSConfig(root_selection="q_value").target == "visit"


def test_distributions():
    assert visit_distribution([3, 0, 1]).tolist() == [0.75, 0, 0.25]
    q_values, visits = [0.0, 9.0, 4 * math.log(2)], [3, 0, 1]
    assert q_distribution(q_values, visits, 1) == pytest.approx([1 / 17, 0, 16 / 17])
    assert q_distribution(q_values, visits, 1, completed=True) * 19 == pytest.approx([1, 2, 16])


def test_candidates_cover_the_categories_and_merge_equal_keys():
    priors = [0.3, 0.25, 0.2, 0.2, 0.05]
    assert candidate_action_indices(priors, 3) == [0, 1, 2]
    assert candidate_action_indices(priors, 3, categories=[0, 0, 0, 0, 1]) == [0, 4, 1]
    assert candidate_action_indices(priors, 9, keys="abccd") == [2, 0, 1, 4]
    assert candidate_action_indices(priors, 9, keys=np.array([1, 2, 3, 3, 4])) == [2, 0, 1, 4]


@pytest.mark.parametrize(
    ("function", "arguments", "field"),
    [
        (visit_distribution, ([0, 0],), "visits"),
        (visit_distribution, ([0.5, 1.5],), "visits"),
        (q_distribution, ([0.0], [1, 1]), "q_values"),
        (q_distribution, ([0.0], [1], 0), "temperature"),
        (candidate_action_indices, ([[0.5, 0.5]], 1), "priors"),
        (candidate_action_indices, ([0.5, 0.5], 0), "cap"),
        (candidate_action_indices, ([0.5, 0.5], 1.5), "cap"),
        (candidate_action_indices, ([0.5, 0.5], 1, [0]), "categories"),
        (candidate_action_indices, ([0.5, 0.5], 1, None, "a"), "keys"),
    ],
)
def test_a_bad_argument_is_named(function, arguments, field):
    with pytest.raises(InvalidInputError, match=f"^{field}: "):
        function(*arguments)


def test_a_leaf_is_worth_the_weighted_mean_of_what_is_known():
    config = ISMCTSConfig(value_weight=2, progress_weight=1, auxiliary_weight=1)
    assert leaf_value_from_decision(0.5, -1, 0.4, config) == pytest.approx(0.1)
    assert leaf_value_from_decision(0.5, None, 0.2, config) == pytest.approx(0.4)
    assert leaf_value_from_decision(0.5, config=config) == 0.5
