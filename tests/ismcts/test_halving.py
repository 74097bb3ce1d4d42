"""Sequential Halving at the root, with numbers worked out by hand."""

import collections
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leafpool_search.core.halving import next_round, survivors_after, sweep_at
from support.worlds import Turn, Worlds, bandit, search


def rising(count):
    return Worlds(bandit(*np.linspace(-0.9, 0.9, count).tolist()))


def trace(result):
    return [str(played).split(";")[0] for played in result.diagnostics.rounds]


def worlds_of(rules, action):
    """The worlds that `action` was played in, numbered in the order of their first use."""
    pool = list(dict.fromkeys(world for world, _ in rules.log.plays))
    worlds = [pool.index(world) for world, path in rules.log.plays if path == (action,)]
    return worlds[1:]  # The check for a win has played it first.


def test_sixteen_candidates_take_four_rounds():
    result = search(rising(20), gumbel_scale=0)
    assert trace(result) == ["16 x 1 -> 8", "8 x 2 -> 4", "4 x 4 -> 2", "2 x 8 -> 1"]
    assert result.visits.tolist() == [1] * 8 + [3] * 4 + [7] * 2 + [15] * 2 + [0] * 4
    assert result.action == "p"
    assert (result.diagnostics.root_kept, result.diagnostics.root_legal) == (16, 20)


def test_each_round_takes_up_the_pool_where_the_last_one_stopped():
    # 4 x 6 over 4 candidates: quotas of 3, then 6, which leave remainders of 3 and 2.
    rules = rising(4)
    search(rules, worlds=4, each=6, gumbel_scale=0)
    assert worlds_of(rules, "a") == worlds_of(rules, "b") == [0, 1, 2]
    assert worlds_of(rules, "c") == worlds_of(rules, "d") == [0, 1, 2, 3, 0, 1, 2, 3, 0]


def test_what_division_leaves_over_goes_to_the_last_round_and_its_best():
    # 25 // (2 rounds x 3) = 4 each, and then 13 are left for two.
    result = search(rising(3), worlds=5, each=5, gumbel_scale=0)
    assert trace(result) == ["3 x 4 -> 2", "2 x 6 + 1 -> 1"]
    assert result.visits.tolist() == [4, 10, 11]


def test_a_lone_candidate_gets_the_whole_budget_for_what_follows_it():
    rules = Worlds(bandit(Turn("reply", {"x": 1.0, "y": -1.0}, mover=1)))
    result = search(rules)
    assert result.visits.tolist() == [64]
    assert [str(played) for played in result.diagnostics.rounds] == ["1 x 64 -> 1; depth 2"]
    assert collections.Counter(worlds_of(rules, "a")) == dict.fromkeys(range(8), 8)


def test_a_budget_below_the_candidates_tries_the_likeliest_once_each():
    rules = Worlds(bandit(0.0, 0.5, 0.0, 0.9, logits=(1, 2, 3, 0)))
    result = search(rules, worlds=1, each=2, gumbel_scale=0)
    assert (result.visits.tolist(), result.action) == ([0, 1, 1, 0], "b")


def test_the_target_completes_q_with_the_mixed_value():
    logits = np.log([0.5, 0.3, 0.2])
    rules = Worlds(bandit(-0.5, 0.5, 0.9, logits=tuple(logits), value=0.9))
    result = search(rules, worlds=2, each=2, gumbel_scale=0, max_root_candidates=2)
    # The visited actions' prior-weighted Q is (-0.25 + 0.15) / 0.8, and they have 4 visits.
    mixed = (0.9 + 4 * -0.125) / 5
    assert result.q_values == pytest.approx([-0.5, 0.5, mixed])
    # Rescaled, Q is 0, 1 and 0.58, and sigma multiplies by (50 + 2) x 0.1.
    weights = np.array([0.5, 0.3 * math.exp(5.2), 0.2 * math.exp(5.2 * 0.58)])
    assert result.policy == pytest.approx(weights / weights.sum(), rel=1e-5)
    assert result.root_value == pytest.approx(result.policy @ result.q_values)
    assert result.root_v_hat == pytest.approx(0.9)


def test_noise_moves_the_action_and_never_the_target():
    rules = Worlds(bandit(0.0, 0.0, logits=(math.log(3), 0)))
    results = [search(rules, worlds=1, each=2, seed=seed) for seed in range(400)]
    # Equal Q leaves the choice to the Gumbel-max trick. Four deviations are 35.
    assert sum(result.action == "a" for result in results) == pytest.approx(300, abs=35)
    for result in [*results, search(rules, dirichlet_fraction=0.9)]:
        assert result.policy == pytest.approx([0.75, 0.25])
        assert result.priors == pytest.approx([0.75, 0.25])


def test_a_masked_first_action_leaves_every_number_finite():
    result = search(Worlds(bandit(0.9, 0.5, -0.5, logits=(-3e38, 0, 0))), max_root_candidates=2)
    assert (result.action, result.visits[0], result.policy[0]) == ("b", 0, 0)
    assert np.isfinite([*result.q_values, *result.policy, result.root_value]).all()


@given(st.integers(1, 26), st.integers(1, 9), st.integers(1, 12))
def test_the_budget_is_spent_and_spread_evenly_over_one_pool(actions, worlds, each):
    rules = rising(actions)
    result = search(rules, worlds, each)
    assert result.visits.sum() == sum(played.simulations for played in result.diagnostics.rounds)
    assert result.visits.sum() == worlds * each
    assert len({world for world, _ in rules.log.plays}) <= worlds
    for action in result.actions:
        counts = np.bincount(worlds_of(rules, action), minlength=worlds)
        assert counts.max() - counts.min() <= 1


@given(st.integers(1, 40), st.integers(0, 300))
def test_rounds_follow_the_schedule_of_gumbel_search(considered, extra):
    budget, survivors, sweeps = considered + extra, considered, []
    while len(sweeps) < budget:
        survivors, simulations = next_round(budget, considered, survivors, len(sweeps))
        before = sweeps[-1] + 1 if sweeps else 0
        sweeps += [before + number // survivors for number in range(simulations)]
        survivors = survivors_after(survivors)
    assert sweeps == [sweep_at(budget, considered, number)[0] for number in range(budget)]
