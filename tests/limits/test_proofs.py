import functools

import pytest

from leafpool_search import Analyst, GumbelConfig, Limits, StopReason, load_game, uniform
from support.drawn_tree import DrawnTree, Node
from support.evaluators import scrambled
from support.positions import random_moves

CONNECT_FOUR, SHOGI = load_game("connect_four"), load_game("shogi")


def forced(plies, winner, mover=0):
    """A line with no choices, at whose end `winner` has won."""
    if plies == 0:
        return Node(mover, 1 if mover == winner else -1)
    return Node(mover, 0, (forced(plies - 1, winner, 1 - mover),))


def solve(root, **settings):
    game = DrawnTree(root)
    limits = Limits(nodes=settings.pop("nodes", 1000))
    return Analyst(game, game.evaluate).analyze(limits=limits, config=GumbelConfig(**settings))


def test_the_shortest_win_is_played():
    wins = (forced(4, 0, 1), forced(2, 0, 1), forced(0, 1, 1))
    result = solve(Node(0, 0, wins, logits=(5, 0, 9)))
    assert (result.action, result.analysis.lines[0].mate_in, len(result.pv)) == ("1", 3, 3)
    assert (result.stop_reason, result.root_value) == (StopReason.PROVEN, 1)
    assert result.policy.tolist() == [0, 1, 0]


def test_the_longest_loss_is_played():
    result = solve(Node(0, 0.9, (forced(1, 1, 1), forced(5, 1, 1), forced(3, 1, 1))))
    assert (result.action, result.analysis.lines[0].mate_in) == ("1", -6)
    assert (result.root_value, result.root_v_hat) == (-1, pytest.approx(0.9))
    assert result.policy.tolist() == [0, 1, 0]


def test_a_player_who_moves_twice():
    result = solve(Node(0, 0, (Node(1, 0), Node(0, 0, (Node(1, 0), Node(1, -1))))))
    assert (result.pv, result.analysis.lines[0].mate_in) == (["1", "1"], 2)


@pytest.mark.parametrize("nodes", [2, 1000])
def test_an_unknown_move_is_better_than_a_proven_loss(nodes):
    root = Node(0, 0, (Node(1, 1), Node(1, 1), Node(1, 0)), logits=(9, 9, 0))
    assert solve(root, max_considered=2, nodes=nodes).action == "2"


@functools.cache
def wins_within(moves, plies):
    """By minimax: 1 or -1 if the mover wins or loses in so many plies, else 0."""
    position = CONNECT_FOUR.position(moves=moves)
    if position.outcome is not None:
        return 0 if position.outcome.winner is None else -1
    if plies == 0:
        return 0
    best = -1
    for move in CONNECT_FOUR.legal_actions(position):
        if (best := max(best, -wins_within((*moves, move), plies - 1))) == 1:
            break
    return best


def test_proofs_agree_with_minimax():
    lengths = set()
    for seed in range(300):
        moves = random_moves(CONNECT_FOUR, seed, 5 + seed % 12)
        result = Analyst(CONNECT_FOUR, [uniform, scrambled][seed % 2]).analyze(
            "", moves, limits=Limits(nodes=1500)
        )
        mate_in = result.analysis.lines[0].mate_in
        assert (mate_in is not None) == (result.stop_reason is StopReason.PROVEN)
        if mate_in is not None and abs(mate_in) <= 6:
            lengths.add(mate_in)
            assert len(result.pv) == abs(mate_in)
            after = wins_within((*moves, result.action), abs(mate_in) - 1)
            assert after == (-1 if mate_in > 0 else 1)
    assert lengths >= {1, -2, 3, -4, 5}


def test_a_shogi_mate_in_three():
    result = Analyst(SHOGI, uniform).analyze(
        "3sks3/9/4S4/9/9/B8/9/9/4K4 b S 1", limits=Limits(nodes=10**6)
    )
    assert result.analysis.lines[0].mate_in == 3
    assert SHOGI.position("3sks3/9/4S4/9/9/B8/9/9/4K4 b S 1", result.pv).outcome.winner == 0
