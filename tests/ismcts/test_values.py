"""All values of a search are on one scale, and rescaling makes no target out of a trifle."""

import math

import numpy as np
import pytest

from support.worlds import Turn, Worlds, bandit, search


def level(progress, actions=4):
    """A decision whose actions all leave the progress as it is."""
    leaves = [Turn(f"leaf {n}", {"x": 0.0}, mover=1, progress=progress) for n in range(actions)]
    return bandit(*leaves, progress=progress)


@pytest.mark.parametrize("progress", [(-0.5,), (0.5,), (-0.8, 0.2)])
def test_unsearched_actions_keep_their_prior_when_no_action_changes_the_progress(progress):
    rules = Worlds(*map(level, progress))
    result = search(rules, 16, 2, max_root_candidates=2, max_depth=1, gumbel_min_q_range=0.001)
    assert np.count_nonzero(result.visits) == 2
    assert result.q_values == pytest.approx([result.q_values[0]] * 4, abs=1e-6)
    assert result.policy == pytest.approx([0.25] * 4, abs=0.001)


@pytest.mark.parametrize("progress", [-0.8, 0.8])
def test_below_the_root_the_progress_is_no_reason_to_try_an_unlikely_action(progress):
    inner = level(progress)
    inner.seen, inner.logits = "inner", (9,)
    rules = Worlds(Turn("root", {"go": inner}, progress=progress))
    search(rules, 1, 16, root_selection="visit", max_depth=2)
    assert set(rules.taken_after("go")) == {"a"}


def test_below_the_root_a_choice_does_not_follow_the_progress_of_its_own_world():
    def world(progress):
        inner = Turn("inner", {"a": 0.0, "b": 0.0}, logits=(9, 0), progress=progress)
        return Turn("root", {"go": Turn("wait", {"on": inner}, progress=0.0)})

    # The mean is below 0 once a few worlds have come, so b never looks better than a's 0.
    rules = Worlds(*[world(-0.9)] * 4, world(0.9))
    search(rules, 64, 1, root_selection="visit", leaf_batch=1)
    assert set(rules.taken_after("go", "on")) == {"a"}


@pytest.mark.parametrize(
    ("gap", "settings", "logits"),
    [(0.001, {}, 0.164), (0.05, {}, 8.2), (0.5, {}, 8.2), (0.001, {"gumbel_min_q_range": 0}, 8.2)],
)
def test_a_small_range_of_q_is_stretched_no_more_than_the_floor(gap, settings, logits):
    result = search(Worlds(bandit(0.0, gap)), **settings)  # sigma is (50 + 32) x 0.1
    assert math.log(result.policy[1] / result.policy[0]) == pytest.approx(logits, rel=1e-3)


def test_a_trifle_does_not_outweigh_the_prior_in_the_choice():
    rules = Worlds(bandit(0.0, 0.001, logits=(1, 0)))
    assert search(rules, gumbel_scale=0).action == "a"
