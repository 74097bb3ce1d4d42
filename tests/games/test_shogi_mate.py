"""The mating problem as a game, against rsshogi's moves."""

import random

import pytest
from rsshogi.core import Board

from leafpool_search import Analyst, InvalidInputError, Limits, load_game, uniform
from leafpool_search.core.game import StopReason

GAME = load_game("shogi_mate")
ROOK_AND_KING = "8k/9/9/9/9/9/9/9/K6R1 b - 1"
ROUND = ["2i1i", "1a2a", "1i2i", "2a1a"]


def children(board, *, checks_only):
    for move in board.legal_moves():
        child = Board(board.to_sfen())
        child.apply_usi(move.to_usi())
        if child.is_in_check() or not checks_only:
            yield move.to_usi(), child


def mates_within(board, plies):
    return any(
        all(plies > 1 and mates_within(reply, plies - 2) for _, reply in replies)
        for _, child in children(board, checks_only=True)
        for replies in [children(child, checks_only=False)]
    )


@pytest.fixture(scope="module")
def middle_games():
    luck, found = random.Random(1), []
    while len(found) < 300:
        board = Board()
        for ply in range(200):
            if not (moves := sorted(move.to_usi() for move in board.legal_moves())):
                break
            if ply > 60 and ply % 7 == 0:
                found.append(board.to_sfen())
            board.apply_usi(luck.choice(moves))
    return found


def test_the_attacker_has_the_checks_and_the_defender_every_move(middle_games):
    for sfen in middle_games:
        checks = dict(children(Board(sfen), checks_only=True))
        position = GAME.position(sfen)
        assert sorted(GAME.legal_actions(position)) == sorted(checks)
        assert (position.outcome == (1 - position.mover, "no_check")) == (not checks)
        for move, child in list(checks.items())[:2]:
            replies = GAME.legal_actions(GAME.position(sfen, [move]))
            assert sorted(replies) == sorted(reply.to_usi() for reply in child.legal_moves())


def test_proofs_agree_with_a_plain_search(middle_games):
    verdicts = set()
    for sfen in middle_games:
        if GAME.position(sfen).outcome:
            continue
        result = Analyst(GAME, uniform).analyze(sfen, limits=Limits(nodes=5000))
        mate_in = result.analysis.lines[0].mate_in or 0
        if mate_in > 0:
            assert GAME.position(sfen, result.pv).outcome.rule == "checkmate"
            assert len(result.pv) == mate_in
        if mate_in <= 3:
            assert mates_within(Board(sfen), 3) == (mate_in > 0)
        verdicts.add(max(-1, min(mate_in, 4)))
    assert verdicts >= {-1, 1, 3, 4}


def test_endless_checks_are_no_mate():
    assert GAME.position(ROOK_AND_KING, ROUND).outcome == (1, "repetition")
    result = Analyst(GAME, uniform).analyze("7pk/9/9/9/9/9/9/9/K8 b L 1", limits=Limits(nodes=9999))
    assert (result.stop_reason, result.root_value) == (StopReason.PROVEN, -1)


def test_a_declaration_is_no_mate():
    position = GAME.position("RBGGSSGGS/RB2K4/9/9/9/9/9/9/4k4 b P 1")
    assert "win" not in GAME.legal_actions(position)
    assert GAME.shortcut(position) is None


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        (["2i3i"], "must give check"),
        (["2i3i", "1a1b", "3i1i"], "must give check"),
        ([*ROUND, "2i1i"], "ended by repetition"),
    ],
)
def test_moves_that_break_the_rules(moves, message):
    with pytest.raises(InvalidInputError, match=message):
        GAME.position(ROOK_AND_KING, moves)
