"""Mirror descent: its formula, its opponent, its beliefs, and how exploitable it is."""

import collections
import contextlib
import importlib
import math
from dataclasses import replace

import numpy as np
import pytest

from leafpool_search import (
    Analyst,
    Evaluations,
    GameError,
    ISMCTSConfig,
    Limits,
    Searcher,
    default_config,
    load_game,
    playouts,
    uniform,
)
from leafpool_search.compiled_game import CompiledGame
from leafpool_search.plugin import PluginGame, StepRefusedError
from leafpool_server.models import load_model
from support.evaluators import essence, scrambled
from support.worlds import Turn, Worlds, bandit, read_off, search

DESCENT = {"root_selection": "mirror_descent"}
LEDUC = load_game("leduc_poker")


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def test_the_policy_is_one_step_from_the_prior_and_the_move_is_drawn_from_it():
    logits, payoffs = np.array([1.0, 0.0, -1.0]), np.array([-0.5, 0.25, 0.5])
    game = PluginGame(Worlds(bandit(*payoffs, logits=tuple(logits))), check=False)
    config = ISMCTSConfig(
        **DESCENT, simulations=3, step_size=2, magnet_temperature=0.25, gumbel_scale=0
    )
    results = Searcher(game, read_off).search([game.position()] * 1000, config, range(1000))
    expected = softmax((logits + 2 * payoffs) / 1.5)
    assert results[0].policy == pytest.approx(expected)
    played = collections.Counter(result.action for result in results)
    assert [played[action] / 1000 for action in "abc"] == pytest.approx(expected, abs=0.05)


def test_both_players_follow_the_network_to_the_end():
    """A tree search would find the opponent's win, and would stop at the misleading values."""
    own = Turn("own", {"good": 0.8, "bad": 0.0}, logits=(0, math.log(3)), value=-1)
    reply = Turn("reply", {"win": -1.0, "on": own}, mover=1, logits=(0, math.log(9)), value=1)
    result = search(Worlds(bandit(reply, 0.0, value=0.5)), 1000, 2, **DESCENT)
    assert result.visits.tolist() == [1000, 1000]
    assert result.q_values == pytest.approx([-0.1 + 0.9 * 0.2, 0], abs=0.05)
    assert result.diagnostics.stops.terminal == 2000
    assert result.diagnostics.leaf_unique == 2


def test_a_simulation_ends_at_max_depth_with_the_leaf_value():
    reply = Turn("reply", {"win": -1.0, "lose": 1.0}, mover=1, value=0.25)
    result = search(Worlds(bandit(reply, 0.0, value=0.5)), max_depth=1, **DESCENT)
    assert result.q_values.tolist() == [-0.25, 0]
    assert result.diagnostics.stops.depth_cap == 32


def test_a_refused_action_is_marked_and_never_drawn():
    rules = Worlds(bandit(StepRefusedError(), -0.5, logits=(9, 0)))
    result = search(rules, **DESCENT)
    assert (result.action, result.policy.tolist()) == ("b", [0, 1])
    assert result.diagnostics.fallback_reason == "root_step_refused"


class Remembering(Worlds):
    """The opponent has bet before the root, nine times as readily in the world that it wins."""

    def previous_decision(self, state):
        if state.node.seen != "root":
            return None
        strong = state.node.moves["a"] < 0
        bet = Turn(
            f"strong {strong}", {"check": 0, "bet": 0}, 1, (0, math.log(9 if strong else 1 / 9))
        )
        return self._hold(bet, state.world), 1


@pytest.mark.parametrize(("rules", "expected"), [(Worlds, 0.0), (Remembering, -0.4)])
@pytest.mark.parametrize("reuse", [False, True])
def test_worlds_count_by_the_opponents_earlier_actions(rules, expected, reuse):
    worlds = [bandit(payoff, 0.0, value=0.5) for payoff in (-0.5, 0.5)]
    result = search(rules(*worlds), 400, 2, reuse_root_states=reuse, **DESCENT)
    assert result.q_values[0] == pytest.approx(expected, abs=0.05)


class Misremembering(Worlds):
    def previous_decision(self, state):
        return self._hold(state.node, state.world), 7


@pytest.mark.parametrize(
    ("make", "moves"),
    [
        (lambda: PluginGame(Misremembering(bandit(0.0, 0.0)), check=False), ""),
        (lambda: CompiledGame(replace(LEDUC.rules, previous_decision=lambda _: 0), False), "Kh ?"),
    ],
)
def test_an_illegal_earlier_action_is_the_games_fault(make, moves):
    game = make()
    with pytest.raises(GameError, match="previous_decision"):
        Searcher(game, scrambled).search([game.position(moves=moves)], ISMCTSConfig(**DESCENT))


def test_a_result_depends_neither_on_the_hidden_card_nor_on_other_searches():
    searcher = Searcher(LEDUC, scrambled, max_batch=100)
    hands = [
        LEDUC.position(moves=f"Qh {card} raise call Js call raise") for card in ("?", "Ks", "Jh")
    ]
    other = LEDUC.position(moves="Kh ?")
    [alone] = searcher.search(hands[:1], seeds=[5])
    crowded = searcher.search([other, *hands, other], seeds=[1, 5, 5, 5, 2])
    assert [essence(result) for result in crowded[1:4]] == [essence(alone)] * 3


@pytest.mark.parametrize("calls", [12, 13, 14, 15])
def test_a_stopped_search_counts_only_the_simulations_that_have_ended(calls):
    made = []

    def evaluate(leaves):
        made.append(leaves)
        return scrambled(leaves)

    result = Analyst(LEDUC, evaluate).analyze(
        moves="Kh ?", limits=Limits(nodes=10**6), seed=0, should_stop=lambda: len(made) >= calls
    )
    assert 64 <= result.stats.simulations < 10**6
    assert result.stats.simulations == result.visits.sum() == sum(result.diagnostics.stops)


@pytest.mark.parametrize("evaluator", [uniform, playouts])
def test_with_no_network_the_best_hand_is_not_folded(evaluator):
    """One step from uniform play would fold it about once in six."""
    position = LEDUC.position(moves="Kh ? call call Ks call raise")
    [result] = Searcher(LEDUC, evaluator).search([position], seeds=[0])
    assert result.policy[result.actions.index("fold")] < 0.001


@pytest.fixture(scope="module")
def benchmarks(pytestconfig):
    pytest.importorskip("pyspiel")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(pytestconfig.rootpath)
        yield [
            importlib.import_module(f"benchmarks.leduc_{n}") for n in ("strength", "equilibrium")
        ]


def tabular(game, positions, shares):
    """The network that gives each position its row of `shares`."""
    rows = {row.tobytes(): number for number, row in enumerate(game.leaves(positions).inputs)}

    def evaluate(leaves):
        numbers = np.array([rows[row.tobytes()] for row in leaves.inputs])
        logits = np.log(shares[numbers[leaves.action_rows()], leaves.actions] + 1e-6)
        return Evaluations(np.float32(logits), np.full(len(leaves), 0.1, np.float32))

    return evaluate


@pytest.mark.oracle
@pytest.mark.parametrize("name", ["leduc_poker", "openspiel:leduc_poker"])
def test_q_is_the_exact_value_under_the_networks_policy(benchmarks, name):
    strength, equilibrium = benchmarks
    states, scripts = zip(*strength.SETS.values(), strict=True)
    legal = np.array([state.legal_actions_mask() for state in states])
    shares = np.random.default_rng(0).uniform(0.2, 1, legal.shape) ** 2 * legal
    shares /= shares.sum(1, keepdims=True)
    exact = equilibrium.action_values(strength.as_policy(shares))
    evaluator = tabular(LEDUC, [LEDUC.position(moves=moves) for moves in scripts], shares)
    game, chosen = LEDUC, range(0, len(states), 20)
    if name != game.name:
        rules = importlib.import_module("leafpool_search.games.openspiel.rules")
        game, chosen = PluginGame(rules.OpenSpielRules(name), check=False), chosen[3::8]
        scripts = [state.history() for state in states]
        evaluator = tabular(game, [game.position(moves=moves) for moves in scripts], shares)
    positions = [game.position(moves=scripts[number]) for number in chosen]
    results = Searcher(game, evaluator).search(
        positions, default_config(game, simulations=2000), chosen
    )
    errors = [
        result.q_values - exact[n, legal[n] > 0] for n, result in zip(chosen, results, strict=True)
    ]
    assert np.abs(np.concatenate(errors)).mean() < 0.02


@pytest.mark.oracle
def test_an_equilibrium_stays_hard_to_exploit(benchmarks):
    strength, equilibrium = benchmarks
    positions = [LEDUC.position(moves=moves) for _, moves in strength.SETS.values()]
    evaluator = tabular(LEDUC, positions, strength.as_shares(equilibrium.solved(60)))
    played = strength.leafpool_policy(default_config(LEDUC), 4, 0, evaluator, by_policy=True)
    assert strength.exploitability(played) < 0.1


@pytest.mark.oracle
def test_the_bundled_network_is_hard_to_exploit(benchmarks):
    strength, _ = benchmarks
    with contextlib.closing(load_model(LEDUC, None, device="cpu")) as model:
        played = strength.leafpool_policy(
            default_config(LEDUC), 4, 0, model.evaluate, by_policy=True
        )
    assert strength.exploitability(played) < 0.15


@pytest.mark.oracle
def test_kuhn_poker_bluffs_with_no_network():
    pytest.importorskip("pyspiel")
    with contextlib.closing(load_game("openspiel:kuhn_poker")) as game:
        worst_card_after_a_check = [game.position(moves="1 0 0")] * 100
        results = Searcher(game, uniform).search(worst_card_after_a_check, seeds=range(100))
    assert 10 < sum(result.action == "1" for result in results) < 45
