"""Bad settings, failing plug-ins and failing halving: each harms one search at most."""

import dataclasses
import math

import pytest

from leafpool_search import (
    CHANCE,
    EvaluationError,
    GameError,
    GumbelConfig,
    InvalidInputError,
    ISMCTSConfig,
    LeafpoolError,
    Searcher,
    SearchResult,
    load_game,
    uniform,
)
from leafpool_search.core.job import Job
from leafpool_search.plugin import Action, PluginGame
from support.evaluators import essence
from support.runners import run_to_the_end, running
from support.worlds import Turn, Worlds, bandit, coin, read_off, search

SEARCHES = [GumbelConfig(), ISMCTSConfig()]


def run(game, jobs):
    return run_to_the_end(jobs, read_off, 64)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("determinizations", 0),
        ("determinizations", 4097),
        ("simulations_per_determinization", 125_001),
        ("simulations_per_determinization", 1.5),
        ("max_root_candidates", 0),
        ("max_candidates", 0),
        ("max_depth", 1001),
        ("leaf_batch", 0),
        ("c_puct", math.nan),
        ("q_temperature", 0),
        ("dirichlet_alpha", 0),
        ("dirichlet_fraction", 1.1),
        ("progress_weight", -1),
        ("gumbel_min_q_range", -1),
        ("root_selection", "best"),
        ("policy_target", 3),
    ],
)
def test_a_setting_out_of_range_is_named(field, value):
    with pytest.raises(InvalidInputError, match=f"^{field}: "):
        ISMCTSConfig(**{field: value})


def test_settings_that_do_not_fit_together_are_refused():
    with pytest.raises(InvalidInputError, match=r"^gumbel_scope: tree needs"):
        ISMCTSConfig(root_selection="visit", gumbel_scope="tree")
    with pytest.raises(InvalidInputError, match="at least one must be above 0"):
        ISMCTSConfig(value_weight=0, progress_weight=0)


def test_gumbel_search_refuses_chance_and_hidden_information():
    with pytest.raises(InvalidInputError, match="leduc_poker has hidden information"):
        Job(load_game("leduc_poker").position(moves="Kh ?"), GumbelConfig())
    dice = PluginGame(Worlds(bandit(coin(1.0, 0.0)), hidden=False, chance=True))
    with pytest.raises(InvalidInputError, match="worlds has chance"):
        Job(dice.position(), GumbelConfig())
    assert (dice.default_search, load_game("shogi").default_search) == ("ismcts", "gumbel")


@pytest.mark.parametrize("config", SEARCHES)
@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("method", ["payoff", "mover", "actions", "play", "encode"])
def test_an_exception_fails_only_the_search_that_it_touched(config, method, depth):
    def world(seen):
        return Turn(f"{seen} 0", {"a": Turn(f"{seen} 1", {"x": 1.0}, mover=1), "b": 0.0})

    rules = Worlds(world("good"), world("bad"), hidden=False)
    game = PluginGame(rules)
    jobs = [Job(game.position(start), config, seed=0) for start in "010"]
    (expected,) = Searcher(game, read_off).search([game.position()], config, [0])
    sound = getattr(rules, method)

    def broken(state, *arguments):
        if getattr(state.node, "seen", None) == f"bad {depth}":
            raise KeyError("oops")
        return sound(state, *arguments)

    setattr(rules, method, broken)
    before, failure, after = run(game, jobs)
    assert essence(before) == essence(after) == essence(expected)
    assert isinstance(failure, GameError)
    assert str(failure) == "the game worlds failed: KeyError: 'oops'"
    assert (rules.log.held, rules.log.misuses) == (set(), 0)


@pytest.mark.parametrize(
    ("method", "answer", "cause"),
    [
        ("actions", [], "gave none"),
        ("actions", [Action("a", 1), Action("b", 1)], "the same logit"),
        ("actions", [Action("a", 32)], "not from 0 to 31"),
        ("actions", [Action("a", -2)], "not from 0 to 31"),
        ("actions", [Action("a", 0, category=2**40)], "OverflowError"),
        ("mover", 2, "mover gave 2"),
        ("mover", -1, "if `chance` is set"),
        ("payoff", math.nan, "payoff gave nan"),
        ("progress", 3, "progress gave 3"),
        ("encode", [[0.0], [0.0, 0.0]], r"encode gave the shapes \[\(1,\), \(2,\)\]"),
        ("determinize", None, "AttributeError"),
    ],
)
def test_an_answer_that_breaks_the_interface_is_named(method, answer, cause):
    rules = Worlds(bandit(0.0, 1.0))
    position = PluginGame(rules).position()
    setattr(rules, method, lambda *_: answer)
    with pytest.raises(GameError, match=cause):
        Searcher(position.game, read_off).search([position])


def test_a_plug_in_checks_the_moves_of_a_position():
    rules = Worlds(bandit(coin(Turn("reply", {"x": -0.5}, mover=1), 0.0, 0.75)), chance=True)
    game = PluginGame(rules)
    at_chance = game.position(moves="a")
    assert game.chance_outcomes(at_chance) == {"heads": 0.75, "tails": 0.25}
    with pytest.raises(InvalidInputError, match="chance moves next"):
        game.leaves([at_chance])
    assert game.named_leaves([game.position(moves="a heads")])[1] == ["x"]
    over = game.position(moves="a heads x")
    assert (over.outcome.winner, game.payoff(over), game.legal_actions(over)) == (1, -0.5, [])
    with pytest.raises(InvalidInputError, match=r"moves\[1\]: 'x' is not one of .*heads tails"):
        game.position(moves="a x")
    with pytest.raises(InvalidInputError, match=r"moves\[2\]: the game is already over"):
        game.position(moves="a tails x")
    with pytest.raises(GameError, match="ValueError"):
        game.position("nonsense")
    assert (rules.log.held, rules.log.misuses) == (set(), 0)


@pytest.mark.parametrize("mover", [0, CHANCE])
def test_a_position_with_two_moves_of_one_name_is_refused(mover):
    moves = {Action("a", key=1): 0.0, Action("a", key=2): 1.0}
    with pytest.raises(GameError, match="two actions the same name"):
        PluginGame(Worlds(Turn("root", moves, mover), chance=True)).position()


def test_with_no_world_that_offers_a_root_action_the_target_is_the_prior():
    rules = Worlds(bandit(0.0, 0.0, logits=(0, math.log(3))))
    rules.determinize = lambda state, rng: rules._hold(Turn("root", {"other": 0.0}), None)
    result = search(rules, root_selection="q_value", policy_target="q_softmax")
    assert (result.action, result.diagnostics.stops.step_refused) == ("b", 64)
    assert result.policy == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("head", ["value", "auxiliary"])
def test_a_number_that_is_not_finite_fails_its_search_alone(head):
    leaf = Turn("leaf", {"x": 0.0})
    spoiled = dataclasses.replace(leaf, **{head: math.inf})
    game = PluginGame(Worlds(bandit(leaf), bandit(spoiled), hidden=False))
    config = ISMCTSConfig(auxiliary_weight=1)
    good, bad = run(game, [Job(game.position(start), config) for start in "01"])
    assert (type(good), type(bad)) == (SearchResult, EvaluationError)


def test_a_huge_search_that_needs_no_network_can_be_cancelled_at_once():
    game = load_game("leduc_poker")
    position = game.position(moves="Kh ? raise call Ks raise raise")  # every action ends the game
    job = Job(position, ISMCTSConfig(simulations_per_determinization=125_000))
    forest = (runner := running(job)).forest
    wave = forest.gather(4096)
    forest.deliver(wave, uniform(wave.leaves))
    assert forest.gather(4096) is None
    assert not runner.take_finished()
    runner.cancel([job], cancelled := LeafpoolError("cancelled"))
    assert (runner.take_finished(), job.result) == ([job], cancelled)
