"""Games written as `CompiledRules`, in the library. Most tests run them uncompiled, to be quick."""

import collections
import dataclasses
import functools

import numpy as np
import pytest

from leafpool_search import (
    CHANCE,
    GumbelConfig,
    InvalidInputError,
    ISMCTSConfig,
    Searcher,
    load_game,
    playouts,
    uniform,
)
from leafpool_search.compiled_game import CompiledGame, count_bits, lowest_bit, shuffle
from support.compiled_games import GUESS, RACE
from support.examples import example

TIC_TAC_TOE = example("tic_tac_toe").TIC_TAC_TOE


def plain(rules, **changes):
    return CompiledGame(dataclasses.replace(rules, **changes), compiled=False)


def essence(results):
    return [(each.action, each.visits.tolist(), each.q_values.tolist()) for each in results]


@pytest.mark.slow
def test_tic_tac_toe_has_its_known_games():
    game = CompiledGame(TIC_TAC_TOE)

    @functools.cache
    def results(crosses, noughts):
        moves = [None] * (len(crosses) + len(noughts))
        moves[::2], moves[1::2] = crosses, noughts
        position = game.position(moves=moves)
        total = collections.Counter()
        for move in game.legal_actions(position):
            if (payoff := game.payoff(game.position(moves=[*moves, move]))) is not None:
                total[payoff] += 1
            elif position.mover == 0:
                total += results(tuple(sorted((*crosses, move))), noughts)
            else:
                total += results(crosses, tuple(sorted((*noughts, move))))
        return total

    assert results((), ()) == {1: 131_184, -1: 77_904, 0: 46_080}


@pytest.mark.parametrize("evaluator", [uniform, pytest.param(playouts, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("name", "moves", "config"),
    [
        ("connect_four", "4 4 3 5 5 3", GumbelConfig(simulations=8)),
        ("leduc_poker", "Kh ? call raise", ISMCTSConfig(determinizations=4)),
    ],
)
def test_uncompiled_gives_what_compiled_does(name, moves, config, evaluator):
    games = [load_game(name), plain(load_game(name).rules)]
    positions = [game.position(moves=moves) for game in games]
    assert positions[0].state == positions[1].state
    compiled, uncompiled = (
        essence(Searcher(position.game, evaluator).search([position], config, [5]))
        for position in positions
    )
    assert compiled == uncompiled


def test_uncompiled_numbers_are_as_wide_as_compiled_ones():
    def setup(state):
        state.total = 40
        state.guard = 1 << state.total
        state.marks[0] = state.total * 5

    state = np.frombuffer(plain(RACE, setup=setup).position().state.record, np.int8)
    assert (state[2], state[8:16].view(np.int64)) == (200 - 256, 2**40)


@pytest.mark.parametrize("encoding", ["floats", "bools"])
def test_each_encoding_gives_the_same_input(encoding):
    game = plain(TIC_TAC_TOE, encoding=encoding)
    (planes,) = game.layout.unpack(game.leaves([game.position(moves="b2 c1 a3")]).inputs)
    assert planes.reshape(2, 9).tolist() == [
        [0, 0, 1, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 1, 0, 1, 0, 0],
    ]


def test_moves_may_be_in_either_case_or_whole_numbers():
    game, race = plain(TIC_TAC_TOE), plain(RACE)
    assert game.position(moves=["B2", " a1"]) == game.position(moves="b2 a1")
    assert race.position(moves=[1, np.int64(3)]) == race.position(moves="1 3")
    with pytest.raises(InvalidInputError, match=r"moves\[1\]: a float is no move's name"):
        race.position(moves=[1, 2.0])


def test_names_that_differ_only_in_case_stay_apart():
    game = plain(RACE, actions=["b", "B", "c"])
    assert game.position(moves="b") != game.position(moves="B")
    with pytest.raises(InvalidInputError, match="'C' is not one of the legal moves, 'b B c'"):
        game.position(moves="C")


def test_chance_has_its_weights_and_its_own_moves():
    game = plain(GUESS)
    assert game.position().mover == CHANCE
    assert game.chance_outcomes(game.position()) == {"2": 0.125, "3": 0.125, "K": 0.75}
    for moves, kind in (("low", "outcomes of chance"), ("K K", "legal moves")):
        with pytest.raises(InvalidInputError, match=kind):
            game.position(moves=moves)


@pytest.mark.parametrize("evaluator", [uniform, playouts])
def test_a_hidden_card_does_not_reach_the_result(evaluator):
    game = plain(GUESS)
    positions = [game.position(moves=card) for card in "23K"]
    results = Searcher(game, evaluator).search(
        positions, ISMCTSConfig(determinizations=16), [3] * 3
    )
    assert essence(results) == essence(results[:1]) * 3
    assert len({result.root_v_hat for result in results}) == 1
    assert results[0].action == "high"
    assert game.diagram(positions[0]) == ""


def test_gumbel_search_blends_progress_into_each_leaf():
    game = plain(RACE, progress=lambda state: state.total / 10)
    [result] = Searcher(game, uniform).search(
        [game.position(moves="1")], GumbelConfig(simulations=3)
    )
    assert result.root_v_hat == pytest.approx(-0.05)
    assert result.q_values == pytest.approx([-0.1, -0.15, -0.2])


@pytest.mark.slow
def test_playouts_are_the_mean_of_random_games_and_follow_the_seed():
    game = CompiledGame(TIC_TAC_TOE)
    searcher, start = Searcher(game, playouts), game.position()
    results = searcher.search([start] * 400, GumbelConfig(simulations=0), range(400))
    # Under random play X wins 737 of 1,260 games, and O wins 363.
    assert np.mean([each.root_v_hat for each in results]) == pytest.approx(374 / 1260, abs=0.035)
    assert len({each.root_v_hat for each in results}) > 5

    together = searcher.search([start] * 8, GumbelConfig(simulations=64), range(8))
    sequential = GumbelConfig(simulations=64, leaf_batch=1)
    assert essence(together) == [
        essence(searcher.search([start], sequential, [seed]))[0] for seed in range(8)
    ]


def test_a_game_without_playouts_says_so():
    shogi = load_game("shogi")
    with pytest.raises(InvalidInputError, match="playouts: shogi has none"):
        Searcher(shogi, playouts).search([shogi.position()])


def test_the_tools():
    assert [count_bits(word) for word in (0, 0b1011, -1)] == [0, 3, 64]
    assert [lowest_bit(word) for word in (0, 0b1100, -(2**63))] == [64, 2, 63]
    rng, orders = np.ones(1, np.uint64), collections.Counter()
    for _ in range(6000):
        shuffle(rng, items := np.arange(3))
        orders[tuple(items)] += 1
    assert list(orders.values()) == pytest.approx([1000] * 6, abs=120)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": ["a", "a"]}, "no name twice"),
        ({"actions": ["a b"]}, "without spaces"),
        ({"actions": range(3)}, "0 is not text"),
        ({"input_shape": (0,)}, "input_shape"),
        ({"encoding": "bits"}, "encoding"),
        ({"state": {"name": "U4"}}, "'name' must hold numbers"),
        ({"state": {"cells": (np.int8, 10**6)}}, "over the limit"),
        ({"symmetries": [lambda planes, logits: (planes * 0, logits)]}, "only move values"),
    ],
)
def test_a_bad_declaration_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        plain(RACE, **changes)
