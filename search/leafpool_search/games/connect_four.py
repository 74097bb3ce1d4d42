"""Connect Four on bitboards.

The cell in row r (0 is the top) and column c is bit 7r + c, which is the network's own order,
so encoding a position is two shifts.
"""

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Bools
from leafpool_search.compiled_game import CompiledRules, State

ROWS, COLUMNS = 6, 7
CELLS = ROWS * COLUMNS
FULL_BOARD = (1 << CELLS) - 1
FIRST_COLUMN = sum(1 << row * COLUMNS for row in range(ROWS))
LEFT_FOUR = FIRST_COLUMN * 0b0001111  # where a line that runs to the right can start
RIGHT_FOUR = FIRST_COLUMN * 0b1111000
PLAYERS = ("X", "O")
COLUMN_NAMES = [str(column + 1) for column in range(COLUMNS)]


def mover(state: State) -> int:
    return int(state.mover)


def legal_actions(state: State, legal: Bools) -> None:
    taken = state.own | state.other
    for column in range(COLUMNS):
        legal[column] = not taken >> column & 1


def play(state: State, column: int) -> None:
    empty = ~(state.own | state.other) & (FIRST_COLUMN << column)
    lowest_empty = empty & ~(empty >> COLUMNS)
    state.own, state.other = state.other, state.own | lowest_empty
    state.mover = 1 - state.mover


def payoff(state: State) -> float | None:
    if has_line(state.other):
        return 1.0 if state.mover else -1.0
    return 0.0 if state.own | state.other == FULL_BOARD else None


def ending(state: State) -> int:
    return 0 if has_line(state.other) else 1


def has_line(discs: int) -> bool:
    down, right = discs & discs >> COLUMNS, discs & discs >> 1
    falling, rising = discs & discs >> COLUMNS + 1, discs & discs >> COLUMNS - 1
    rightward = right & right >> 2 | falling & falling >> 2 * (COLUMNS + 1)
    leftward = rising & rising >> 2 * (COLUMNS - 1)
    return bool(down & down >> 2 * COLUMNS | rightward & LEFT_FOUR | leftward & RIGHT_FOUR)


def encode(state: State, words: NDArray[np.int64]) -> None:
    words[0] = state.own | state.other << CELLS
    words[1] = state.other >> (64 - CELLS)


def diagram(state: State) -> str:
    own, other = PLAYERS[state.mover], PLAYERS[1 - state.mover]
    cells = [
        own if state.own >> cell & 1 else other if state.other >> cell & 1 else "."
        for cell in range(CELLS)
    ]
    rows = [cells[start : start + COLUMNS] for start in range(0, CELLS, COLUMNS)]
    return "\n".join(" ".join(row) for row in [*rows, COLUMN_NAMES])


CONNECT_FOUR = CompiledRules(
    name="connect_four",
    players=PLAYERS,
    state={"own": np.int64, "other": np.int64, "mover": np.int8},  # `own` is the mover's discs
    actions=COLUMN_NAMES,
    input_shape=(2, ROWS, COLUMNS),
    encoding="words",
    endings=("four_in_a_row", "full_board"),
    mover=mover,
    legal_actions=legal_actions,
    play=play,
    payoff=payoff,
    ending=ending,
    encode=encode,
    diagram=diagram,
    why_illegal=lambda state, column: f"column {column + 1} is full",
    symmetries=[lambda planes, logits: (planes[:, :, ::-1], logits[::-1])],
)
