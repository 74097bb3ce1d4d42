"""Move generation, against published counts and rsshogi."""

import numpy as np
import pytest
from rsshogi.core import Board

from leafpool_search import InvalidInputError
from leafpool_search.core.views import STAY
from support.shogi import (
    INITIAL,
    SHOGI,
    for_side,
    ints,
    oracle_moves,
    outside_cases,
    random_games,
    rooted_states,
    scattered_sfens,
    steps,
)

CHUNK = 1024


def perft(sfen, depth):
    """The number of move sequences of each length up to `depth`, by the search's own stepper."""
    states = rooted_states(SHOGI.position(sfen), 1 + depth * CHUNK)
    counts = [0] * depth

    def expand(level, parents, actions, children):
        rows, legal, _ = states.step(steps(parents, actions, children))
        parents = np.repeat(children, rows["action_count"])
        counts[level] += len(parents)
        if level + 1 < depth:
            actions = legal[: len(parents)].copy()
            for start in range(0, len(parents), CHUNK):
                part = slice(start, start + CHUNK)
                slots = 1 + level * CHUNK + np.arange(len(parents[part]), dtype=np.int32)
                expand(level + 1, parents[part], actions[part], slots)

    expand(0, ints(0), ints(STAY), ints(0))
    return counts


def board_moves(position):
    return sorted(action for action in SHOGI.legal_actions(position) if action != "win")


@pytest.mark.parametrize(
    ("sfen", "counts"),
    [
        (INITIAL, [30, 900, 25_470, 719_731, 19_861_490]),
        ("R8/2K1S1SSk/4B4/9/9/9/9/9/1L1L1L3 b RBGSNLP3g3n17p 1", [593, 105_677, 53_393_368]),
    ],
)
def test_perft(sfen, counts):
    assert perft(sfen, len(counts)) == counts


@pytest.mark.parametrize("case", outside_cases("shogi_cases.json", "perft"))
def test_perft_of_the_data_set(case):
    assert perft(case["sfen"], len(case["expected"])) == list(case["expected"].values())


@pytest.mark.parametrize("case", outside_cases("shogi_cases.json", "move_legality"))
def test_legality_of_the_data_set(case):
    actions = SHOGI.legal_actions(SHOGI.position(case["sfen"]))
    assert {"legal": case["move"] in actions, "legal_move_count": len(actions)} == case["expected"]


def test_random_play_agrees_with_rsshogi():
    compared = 0
    for moves, sfens in random_games():
        for played, sfen in enumerate(sfens):
            position = SHOGI.position("", moves[:played])
            assert SHOGI.notation(position) == sfen
            assert board_moves(position) == oracle_moves(Board(sfen)), sfen
            compared += 1
    assert compared >= 20_000


def test_scattered_positions_agree_with_rsshogi():
    for sfen in scattered_sfens():
        assert board_moves(SHOGI.position(sfen)) == oracle_moves(Board(sfen)), sfen


def test_the_stepper_lists_moves_in_the_order_of_legal_actions():
    positions = [SHOGI.position(sfen) for sfen in random_games()[0][1]]
    expected = [action for position in positions for action in SHOGI.legal_actions(position)]
    assert SHOGI.named_leaves(positions)[1] == expected


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("sfen", "move"),
    [
        pytest.param("k8/9/9/4P4/9/9/9/9/8K b - 1", "5d5c", id="pawn declines promotion"),
        pytest.param("k8/9/9/9/9/9/9/9/4L3K b - 1", "5i5b", id="lance declines promotion"),
        pytest.param("k8/9/9/9/9/9/9/9/4R3K b - 1", "5i5a", id="rook declines promotion"),
        pytest.param("k8/9/4S4/9/9/9/9/9/8K b - 1", "5c4d+", id="promotion on leaving"),
        pytest.param("k8/9/9/4+P4/9/9/9/9/8K b P 1", "P*5f", id="a tokin is no second pawn"),
        pytest.param("k8/9/9/4p4/9/9/9/9/8K b P 1", "P*5f", id="nor is the opponent's"),
        pytest.param("k8/9/1G7/9/9/9/9/9/8K b P 1", "P*9b", id="pawn check with an escape"),
        pytest.param("kg7/9/1G7/9/9/9/9/9/8K b P 1", "P*9b", id="pawn check that can be taken"),
        pytest.param("k8/2G6/PG7/9/9/9/9/9/1L6K b - 1", "9c9b", id="mate by a pawn's step"),
        pytest.param("k3r4/9/9/9/9/9/4R4/9/4K4 b - 1", "5g5a", id="pinned piece takes the pinner"),
    ],
)
def test_legal_move(side, sfen, move):
    sfen, moves = for_side(side, sfen, move)
    assert moves[0] in SHOGI.legal_actions(SHOGI.position(sfen))
    assert SHOGI.position(sfen, moves).mover == 1 - side


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    ("sfen", "move", "cause"),
    [
        (INITIAL, "5e5d", "has no piece on 5e"),
        (INITIAL, "3c3d", "has no piece on"),
        (INITIAL, "7g7e", "a pawn does not move that way"),
        (INITIAL, "7g7g", "a pawn does not move that way"),
        (INITIAL, "8h2b+", "a piece is in the way"),
        (INITIAL, "2h2g", "lands on a piece of its own side"),
        (INITIAL, "7g7f+", "promotes outside"),
        (INITIAL, "6i6h+", "a gold cannot promote"),
        (INITIAL, "G*5e", "has no gold in hand"),
        (INITIAL, "win", "a declaration needs"),
        (INITIAL, "K*5e", "not a USI move"),
        ("k8/4P4/9/9/9/9/9/9/8K b - 1", "5b5a", "the pawn must promote"),
        ("k8/9/9/4N4/9/9/9/9/8K b - 1", "5d4b", "the knight must promote"),
        ("k8/9/9/4L4/9/9/9/9/8K b - 1", "5d5a", "the lance must promote"),
        ("k8/9/9/9/9/9/9/9/8K b P 1", "P*5a", "could never move again"),
        ("k8/9/9/9/9/9/9/9/8K b L 1", "L*5a", "could never move again"),
        ("k8/9/9/9/9/9/9/9/8K b N 1", "N*5b", "could never move again"),
        ("k8/9/9/9/9/9/9/9/8K b S 1", "S*5b+", "a drop cannot promote"),
        ("k8/9/9/9/9/9/9/9/8K b S 1", "S*9a", "the square is taken"),
        ("k8/9/9/4P4/9/9/9/9/8K b P 1", "P*5f", "two pawns on one file"),
        ("k8/2G6/1G7/9/9/9/9/9/8K b P 1", "P*9b", "a pawn drop may not give mate"),
        ("kg6R/9/1G7/9/9/9/9/9/8K b P 1", "P*9b", "a pawn drop may not give mate"),  # a pinned gold
        ("k3r4/9/9/9/9/9/4G4/9/4K4 b - 1", "5g4g", "leaves the king in check"),
        ("k3r4/9/9/9/9/9/9/4K4/9 b - 1", "5h5i", "leaves the king in check"),
        ("k3r4/9/9/9/9/9/9/9/4K4 b G 1", "G*4e", "leaves the king in check"),
        ("k3r4/9/9/9/8b/9/9/9/4K4 b G 1", "G*5e", "leaves the king in check"),  # a double check
    ],
)
def test_illegal_move_is_refused_with_its_cause(side, sfen, move, cause):
    sfen, moves = for_side(side, sfen, move)
    assert moves[0] not in SHOGI.legal_actions(SHOGI.position(sfen))
    with pytest.raises(InvalidInputError, match=rf"^moves\[0\]: .*{cause}"):
        SHOGI.position(sfen, moves)
