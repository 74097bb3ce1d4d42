"""Tic-tac-toe as a compiled game. docs/own-game.md walks through it."""

import numpy as np

from leafpool_search.compiled_game import CompiledRules

CELLS = np.arange(9).reshape(3, 3)
LINES = np.array([*CELLS, *CELLS.T, CELLS.diagonal(), np.fliplr(CELLS).diagonal()])


def mover(state):
    return state.turn % 2


def legal_actions(state, legal):
    for cell in range(9):
        legal[cell] = state.board[cell] == 0


def play(state, cell):
    state.board[cell] = 1 - 2 * mover(state)  # X is 1, and O is -1.
    state.turn += 1


def payoff(state):
    for a, b, c in LINES:
        if abs(state.board[a] + state.board[b] + state.board[c]) == 3:
            return state.board[a]
    return 0 if state.turn == 9 else None


def encode(state, planes):
    own = 1 - 2 * mover(state)
    for cell in range(9):
        planes[0, cell // 3, cell % 3] = state.board[cell] == own
        planes[1, cell // 3, cell % 3] = state.board[cell] == -own


TIC_TAC_TOE = CompiledRules(
    name="tic_tac_toe",
    state={"board": (np.int8, 9), "turn": np.int8},
    actions=[column + row for row in "123" for column in "abc"],
    input_shape=(2, 3, 3),
    mover=mover,
    legal_actions=legal_actions,
    play=play,
    payoff=payoff,
    encode=encode,
)
