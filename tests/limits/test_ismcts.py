"""An open-ended ISMCTS grows one tree, in more and more worlds."""

import itertools

import pytest

from leafpool_search import Analyst, ISMCTSConfig, Limits, Searcher, StopReason, load_game, uniform
from leafpool_search.plugin import PluginGame, StepRefusedError
from support.evaluators import essence, scrambled
from support.worlds import Turn, Worlds, bandit, coin, read_off

LEDUC = load_game("leduc_poker")


def analyze(rules, limits, should_stop=None, **settings):
    analyst, config = Analyst(PluginGame(rules, check=False), read_off), ISMCTSConfig(**settings)
    result = analyst.analyze(limits=limits, config=config, seed=0, should_stop=should_stop)
    assert (rules.log.held, rules.log.misuses) == (set(), 0)
    return result


@pytest.mark.parametrize("nodes", [1, 63, 100, 300, 1000])
@pytest.mark.parametrize("selection", ["gumbel_sequential_halving", "visit"])
@pytest.mark.parametrize("reuse", [False, True])
def test_every_simulation_counts_and_no_node_is_evaluated_twice(nodes, selection, reuse):
    rules = Worlds(bandit(*(Turn(seen, {"x": 0.0}, mover=1) for seen in "abc")))
    result = analyze(rules, Limits(nodes=nodes), root_selection=selection, reuse_root_states=reuse)
    assert result.stop_reason is StopReason.NODE_LIMIT
    assert result.visits.sum() == result.stats.simulations == sum(result.diagnostics.stops) == nodes
    assert len(rules.log.encoded) == len(set(rules.log.encoded))


def test_the_first_stage_is_the_plain_search():
    (plain,) = Searcher(LEDUC, scrambled).search(
        [LEDUC.position(moves="Kh ?")], ISMCTSConfig(), [0]
    )
    first = Analyst(LEDUC, scrambled).analyze(
        "", "Kh ?", limits=Limits(nodes=64), config=ISMCTSConfig(), seed=0
    )
    assert essence(first) == essence(plain)


def test_later_stages_bring_new_worlds():
    rules = Worlds(bandit(0.0, 0.5))
    analyze(rules, Limits(nodes=1024))
    assert len({world for world, _ in rules.log.plays}) == 128


def test_later_stages_bring_new_chance_events():
    def heads(nodes):
        rules = Worlds(bandit(coin(0.5, 0.0)), hidden=False, chance=True)
        analyze(rules, Limits(nodes=nodes), root_selection="visit")
        return [path[-1] for _, path in rules.log.plays if len(path) == 2]

    assert heads(128)[:64] == heads(64) != heads(128)[64:]


def test_a_later_stage_takes_up_an_action_that_the_cap_left_out():
    rules = Worlds(bandit(-0.5, -0.6, 0.5, logits=(2, 2, 0)))
    settings = {"max_root_candidates": 2, "gumbel_scale": 0}
    assert analyze(rules, Limits(nodes=64), **settings).action == "a"
    assert analyze(rules, Limits(nodes=128), **settings).action == "c"


@pytest.mark.parametrize("target", ["gumbel_completed_q", "gumbel_q", "completed_q"])
@pytest.mark.parametrize("waves", [0, 1, 2, 5, 9, 10, 11, 20, 40])
def test_a_stop_at_any_moment_answers_from_all_simulations(waves, target):
    polls = itertools.count()
    rules = Worlds(bandit(-0.5, 0.75, -0.25, -0.75, StepRefusedError(), value=0.9))
    result = analyze(rules, Limits(), lambda: next(polls) >= waves, policy_target=target)
    assert (result.stop_reason, result.action) == (StopReason.STOPPED, "b")
    assert (result.policy[1], result.policy[4]) == (result.policy.max(), 0)
    assert result.policy.sum() == pytest.approx(1)
    assert result.visits.sum() + result.diagnostics.stops.step_refused == result.stats.simulations
    assert result.stats.simulations >= 4 * waves


def test_a_depth_limit_ends_a_stage_early():
    turn = 0.0
    for depth in range(10):
        turn = Turn(str(depth), {"on": turn}, depth % 2)
    result = analyze(Worlds(turn), Limits(depth=3))
    assert (result.stop_reason, result.stats.simulations) == (StopReason.DEPTH_LIMIT, 24)


def test_a_full_tree_answers_within_its_memory():
    limits = Limits(nodes=10**6, memory_bytes=2**21)
    result = Analyst(load_game("connect_four"), uniform).analyze(
        limits=limits, config=ISMCTSConfig(), seed=0
    )
    assert result.stop_reason is StopReason.MEMORY_LIMIT
    assert 2**20 < result.analysis.tree_bytes <= 2**21
    assert result.visits.sum() == result.stats.simulations


def test_only_a_search_that_nothing_else_would_end_is_ever_exhausted(monkeypatch):
    monkeypatch.setattr("leafpool_search.ismcts.forest.MAX_SIMULATIONS", 200)
    assert analyze(Worlds(bandit(0.0)), Limits(depth=9)).stop_reason is StopReason.EXHAUSTED
    assert analyze(Worlds(bandit(0.0)), Limits(nodes=600)).stop_reason is StopReason.NODE_LIMIT
