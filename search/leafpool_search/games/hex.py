"""Hex on 11 x 11 cells, with pgx's rules, actions and input.

Black joins the top to the bottom, and White the left to the right. Each side of the board counts
as one more stone of its owner, and a union-find forest says which stones are joined.
"""

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Bools
from leafpool_search.compiled_game import CompiledRules, Rng, State, randrange
from leafpool_search.games import boards
from leafpool_search.games.boards import BLACK, EMPTY, WHITE

SIZE = 11
SWAP = CELLS = SIZE * SIZE
TOP, BOTTOM, LEFT, RIGHT = range(CELLS, CELLS + 4)
COLUMNS, ROWS = "abcdefghijk", range(1, SIZE + 1)
ACTIONS = [*boards.cell_names(COLUMNS, ROWS), "swap"]

_FRAMED = np.pad(
    np.arange(CELLS).reshape(SIZE, SIZE), 1, constant_values=((TOP, BOTTOM), (LEFT, RIGHT))
)
_STEPS = ((-1, 0), (-1, 1), (0, 1), (1, 0), (1, -1), (0, -1))
NEIGHBOURS = np.array(
    [
        [_FRAMED[1 + row + down, 1 + column + right] for down, right in _STEPS]
        for row, column in np.ndindex(SIZE, SIZE)
    ]
)
# The input has four bits to a cell, so 16 cells to a word. These are the first bits of the cells.
FIRST_PLANE = np.array([0x1111111111111111] * 7 + [0x111111111])


def _root(state: State, stone: int) -> int:
    while state.parents[stone] != stone:
        stone = state.parents[stone]
    return stone


def setup(state: State) -> None:
    state.board[[TOP, BOTTOM, LEFT, RIGHT]] = BLACK, BLACK, WHITE, WHITE
    state.parents[:] = np.arange(CELLS + 4)


def mover(state: State) -> int:
    return int(state.moves & 1)


def legal_actions(state: State, legal: Bools) -> None:
    for cell in range(CELLS):
        legal[cell] = state.board[cell] == EMPTY
    legal[SWAP] = state.moves == 1


def play(state: State, action: int) -> None:
    cell, colour = action, BLACK + mover(state)
    if action == SWAP:
        # Black's stone becomes White's, mirrored so that it is worth the same to its new owner.
        first = state.last
        state.board[first], state.parents[first], state.stones[first // 16] = EMPTY, first, 0
        cell = first % SIZE * SIZE + first // SIZE
    state.board[cell], state.last = colour, cell
    state.stones[cell // 16] |= colour << cell % 16 * 4
    state.moves += 1
    root = cell
    for i in range(6):
        if state.board[NEIGHBOURS[cell, i]] == colour:
            # The higher root stays one, so a side has a parent only once it joins the other.
            other = _root(state, NEIGHBOURS[cell, i])
            lower, root = min(root, other), max(root, other)
            state.parents[lower] = root


def payoff(state: State) -> float | None:
    if state.parents[TOP] == BOTTOM:
        return 1.0
    return -1.0 if state.parents[LEFT] == RIGHT else None


def encode(state: State, words: NDArray[np.int64]) -> None:
    """Give each cell four bits: the mover's stone, the opponent's, White's turn, and the swap."""
    flags = mover(state) << 2 | int(state.moves == 1) << 3
    for i, ones in enumerate(FIRST_PLANE):
        black, white = state.stones[i] & ones, state.stones[i] >> 1 & ones
        words[i] = (white | black << 1 if mover(state) else black | white << 1) | flags * ones


def playout_action(state: State, rng: Rng) -> int:
    cell = randrange(rng, CELLS)
    while state.board[cell] != EMPTY:
        cell = randrange(rng, CELLS)
    return cell


def why_illegal(state: State, action: int) -> str:
    if action == SWAP:
        return "only the second move may be a swap"
    return f"{ACTIONS[action]} is occupied"


def diagram(state: State) -> str:
    return boards.draw(state.board[:CELLS], COLUMNS, ROWS, slant=1)


HEX = CompiledRules(
    name="hex",
    state={
        "board": (np.int8, CELLS + 4),
        "parents": (np.int8, CELLS + 4),
        "stones": (np.int64, len(FIRST_PLANE)),  # the cells of `board`, laid out as in the input
        "last": np.int8,  # the newest stone
        "moves": np.int8,
    },
    actions=ACTIONS,
    input_shape=(SIZE, SIZE, 4),
    channels_last=True,
    encoding="words",
    setup=setup,
    mover=mover,
    legal_actions=legal_actions,
    play=play,
    payoff=payoff,
    encode=encode,
    playout_action=playout_action,
    endings=("connection",),
    why_illegal=why_illegal,
    diagram=diagram,
    players=boards.PLAYERS,
    symmetries=[boards.turned(2)],
)
