"""ISMCTS plays the built-in games well."""

import importlib

import pytest

from leafpool_search import ISMCTSConfig, Searcher, load_game, uniform


def best(name, start, moves, **settings):
    game = load_game(name)
    position = game.position(start, moves)
    return Searcher(game, uniform).search([position], ISMCTSConfig(**settings), [0])[0]


@pytest.mark.parametrize("selection", ["visit", "q_value", "gumbel_sequential_halving"])
@pytest.mark.parametrize(("moves", "action"), [("1 7 1 7 1 6", "1"), ("1 7 1 6 1", "1")])
def test_connect_four_wins_and_blocks(selection, moves, action):
    settings = {"simulations_per_determinization": 100, "root_selection": selection}
    assert best("connect_four", "", moves, **settings).action == action


def test_shogi_sees_the_fourfold_repetition_in_a_positions_history():
    there_and_back = ["2h3h", "8b7b", "3h2h", "7b8b"]
    moves = (there_and_back * 3)[:-1]
    result = best("shogi", "", moves, max_root_candidates=64, leaf_batch=1)
    assert result.visits.sum() == 64
    assert result.diagnostics.stops.terminal == result.visits[result.actions.index("7b8b")] > 0


@pytest.mark.oracle
def test_leduc_is_played_better_than_by_open_spiels_ismcts(monkeypatch, pytestconfig):
    pytest.importorskip("pyspiel")
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    strength = importlib.import_module("benchmarks.leduc_strength")
    ours = strength.leafpool_policy(ISMCTSConfig(), searches=16, repeat=0)
    theirs = strength.peer_policy(strength.peer.compiled_bot(64), searches=8)
    assert strength.winnings(ours, theirs) > 0.2
    assert strength.exploitability(ours) < 1.25
