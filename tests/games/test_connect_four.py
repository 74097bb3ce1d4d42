import itertools
import random

import numpy as np
import pytest

from leafpool_search import InvalidInputError, load_game

GAME = load_game("connect_four")
LINES = [
    [(row + i * down, column + i * right) for i in range(4)]
    for row, column in itertools.product(range(6), range(7))
    for down, right in [(0, 1), (1, 0), (1, 1), (1, -1)]
    if row + 3 * down < 6 and 0 <= column + 3 * right < 7
]


def test_random_games_against_a_plain_board():
    assert len(LINES) == 69
    choices, endings = random.Random(0), set()
    for _ in range(400):
        board, moves, winner = np.full((6, 7), -1), [], None
        while winner is None and len(moves) < 42:
            position, mover = GAME.position(moves=moves), len(moves) % 2
            columns = np.flatnonzero(board[0] < 0)
            assert (position.mover, position.outcome) == (mover, None)
            assert GAME.legal_actions(position) == [str(column + 1) for column in columns]
            (planes,) = GAME.layout.unpack(GAME.leaves([position]).inputs)
            assert np.array_equal(planes[0], [board == mover, board == 1 - mover])

            column = choices.choice(columns)
            board[np.flatnonzero(board[:, column] < 0)[-1], column] = mover
            moves.append(str(column + 1))
            if any(all(board[cell] == mover for cell in line) for line in LINES):
                winner = mover
        assert GAME.position(moves=moves).outcome.winner == winner
        endings.add(winner)
    assert endings >= {0, 1}


def test_a_full_board_is_a_draw():
    moves = list("121212212121343434434343565656656565777777")
    assert GAME.position(moves=moves).outcome == (None, "full_board")


@pytest.mark.parametrize(
    ("start", "moves", "message"),
    [
        ("", "4 8", r"moves\[1\]: '8' is not one of the legal moves"),
        ("", "1 1 1 1 1 1 1", r"moves\[6\]: column 1 is full"),
        ("", "1 2 1 2 1 2 1 2", r"moves\[7\]: the game is already over"),
        ("44", "", "start: '44' should be empty"),
        ("", ["1"] * 10_001, "over the limit of 10000"),
    ],
)
def test_refusals(start, moves, message):
    with pytest.raises(InvalidInputError, match=message):
        GAME.position(start, moves)
