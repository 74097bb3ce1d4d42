"""Root actions that a world lacks, or that the simulator refuses."""

import pytest

from leafpool_search import GameError
from leafpool_search.ismcts import PolicyTarget
from leafpool_search.plugin import StepRefusedError
from support.worlds import Turn, Worlds, bandit, search

REASONS = ["root_action_missing", "root_step_refused"]
TARGETS = [target for target in PolicyTarget if target is not PolicyTarget.MIRROR_DESCENT]


def never_playable(reason):
    """The network likes c and overrates the position, but c is in no world that is dealt."""
    root = bandit(-0.5, -0.75, StepRefusedError(), logits=(0, 0, 30), value=0.9)
    rules = Worlds(root)
    if reason == "root_action_missing":
        rules.worlds = (root, bandit(-0.5, -0.75))
        rules.determinize = lambda state, rng: rules._hold(rules.worlds[1], None)
    return rules


@pytest.mark.parametrize("reason", REASONS)
@pytest.mark.parametrize("target", TARGETS)
def test_by_default_halving_goes_on_without_the_action_and_says_why(reason, target):
    result = search(never_playable(reason), policy_target=target)
    assert (result.action, result.policy[2], result.visits[2]) == ("a", 0, 0)
    assert result.policy.sum() == pytest.approx(1)
    assert (result.diagnostics.fallback_reason, len(result.diagnostics.rounds)) == (reason, 2)
    assert result.visits.sum() == 64 - result.diagnostics.stops.step_refused == 61


@pytest.mark.parametrize("reason", REASONS)
def test_error_fails_the_search(reason):
    with pytest.raises(GameError, match=f"Gumbel halving failed with {reason}"):
        search(never_playable(reason), gumbel_fallback_policy="error")


@pytest.mark.parametrize("reason", REASONS)
def test_marked_fallback_spends_the_rest_by_visits_in_the_same_tree(reason):
    result = search(never_playable(reason), gumbel_fallback_policy="marked_fallback")
    assert (result.diagnostics.fallback_reason, result.diagnostics.rounds) == (reason, ())
    assert (result.action, result.visits[2], result.visits.sum()) == ("a", 0, 61)
    assert result.policy == pytest.approx(result.visits / 61)
    assert result.stats.network_calls == 1


def test_a_fallback_keeps_a_target_that_needs_no_halving():
    settings = {"gumbel_fallback_policy": "marked_fallback", "q_temperature": 0.25}
    result = search(never_playable("root_step_refused"), policy_target="q_softmax", **settings)
    assert result.policy == pytest.approx([0.731, 0.269, 0], abs=0.001)


@pytest.mark.parametrize("selection", ["visit", "q_value"])
def test_puct_gives_up_a_refused_action(selection):
    result = search(never_playable("root_step_refused"), root_selection=selection)
    assert (result.action, result.policy[2], result.visits.sum()) == ("a", 0, 56)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("settings", [{"worlds": 1, "each": 1}, {"max_root_candidates": 1}])
def test_when_every_candidate_is_refused_another_action_is_played(target, settings):
    result = search(never_playable("root_step_refused"), policy_target=target, **settings)
    assert result.action != "c"
    assert result.policy.tolist() == [0.5, 0.5, 0]


def test_a_refused_action_that_was_no_candidate_gets_none_of_the_target():
    rules = Worlds(bandit(0.0, StepRefusedError(), logits=(1, 0), value=0.9))
    assert search(rules, max_root_candidates=1, gumbel_scale=0).policy.tolist() == [1, 0]


def test_a_search_answers_even_if_every_action_is_refused():
    result = search(Worlds(bandit(StepRefusedError(), StepRefusedError())))
    assert (result.policy.tolist(), result.diagnostics.stops.step_refused) == ([0.5, 0.5], 64)


@pytest.mark.parametrize("lacking", [{"a": 0.25}, {"a": 0.25, "b": StepRefusedError()}])
def test_an_action_that_some_worlds_lack_is_judged_by_the_others(lacking):
    result = search(Worlds(*[bandit(0.25, 0.5)] * 2, Turn("root", lacking)))
    assert (result.action, result.q_values.tolist()) == ("b", [0.25, 0.5])
    assert result.diagnostics.fallback_reason in REASONS
