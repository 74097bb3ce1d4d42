"""Connect Four on bitboards.

The cell in row r (0 is the top) and column c is bit 7r + c, which is the network's own order,
so encoding a position is two shifts.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from leafpool_search.compiled import (
    BYTE,
    Bytes,
    Ints,
    Record,
    Records,
    entry_point,
    keeps_gil,
    kernel,
    record,
)
from leafpool_search.core.game import Game, Outcome, Position, States
from leafpool_search.core.referee import DRAW, STATUS
from leafpool_search.core.views import STAY
from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.evaluation.layout import InputLayout, InputTensor, Packing
from leafpool_search.games.record_states import RecordStates

ROWS, COLUMNS = 6, 7
CELLS = ROWS * COLUMNS
FULL_BOARD = (1 << CELLS) - 1
FIRST_COLUMN = sum(1 << row * COLUMNS for row in range(ROWS))
LEFT_FOUR = FIRST_COLUMN * 0b0001111  # where a line that runs to the right can start
RIGHT_FOUR = FIRST_COLUMN * 0b1111000

STATE = record(own=np.int64, other=np.int64, mover=np.int64)  # `own` is the mover's discs
RULES = ("", "four_in_a_row", "full_board")
PLAYING, LOST, DRAWN = range(len(RULES))

COLUMN_NAMES = [str(column + 1) for column in range(COLUMNS)]
COLUMN_OF_NAME = {name: column for column, name in enumerate(COLUMN_NAMES)}


@kernel
def _line_starts(discs: int, stride: int) -> int:
    pairs = discs & (discs >> stride)
    return pairs & (pairs >> 2 * stride)


@kernel
def _status(state: Record) -> int:
    discs = state.other
    rightward = _line_starts(discs, 1) | _line_starts(discs, COLUMNS + 1)
    leftward = _line_starts(discs, COLUMNS - 1)
    if _line_starts(discs, COLUMNS) | (rightward & LEFT_FOUR) | (leftward & RIGHT_FOUR):
        return LOST
    return DRAWN if state.own | discs == FULL_BOARD else PLAYING


@kernel
def _is_open(state: Record, column: int) -> bool:
    return bool(((state.own | state.other) >> column) & 1 == 0)


@kernel
def _play(before: Record, column: int, after: Record) -> None:
    empty = ~(before.own | before.other) & (FIRST_COLUMN << column)
    lowest_empty = empty & ~(empty >> COLUMNS)
    after.own, after.other = before.other, before.own | lowest_empty
    after.mover = 1 - before.mover


@keeps_gil
def _replay(states: Records, columns: bytes) -> tuple[int, int]:
    """Play `columns` while they are legal. Return how many were, and the status reached."""
    state = states[0]
    for played in range(len(columns)):
        if _status(state) != PLAYING or not _is_open(state, columns[played]):
            return played, _status(state)
        _play(state, columns[played], state)
    return len(columns), _status(state)


@entry_point
def _step(states: Records, steps: Records, observations: Records, legal: Ints) -> None:
    end = 0
    for i, step in enumerate(steps):
        state, seen = states[step.child], observations[i]
        if step.action != STAY:
            _play(states[step.parent], step.action, state)
        status = _status(state)
        seen.first_action = end
        if status == PLAYING:
            for column in range(COLUMNS):
                legal[end] = column
                end += _is_open(state, column)
        seen.action_count = end - seen.first_action
        seen.value = -1.0 if status == LOST else 0.0
        seen.mover = state.mover


@entry_point
def _play_moves(states: Records, roots: Ints, columns: Ints, statuses: Records) -> None:
    for i, root in enumerate(roots):
        state, status = states[root], statuses[i]
        if columns[i] != STAY:
            _play(state, columns[i], state)
        status.rule, status.mover, status.has_shortcut = _status(state), state.mover, False
        status.winner = 1 - state.mover if status.rule == LOST else DRAW
        status.value = 2 * state.mover - 1 if status.rule == LOST else 0


@entry_point
def _encode(states: Records, slots: Ints, rows: Bytes) -> None:
    words = rows.view(np.uint64)
    for i, slot in enumerate(slots):
        words[i, 0] = states[slot].own | (states[slot].other << CELLS)
        words[i, 1] = states[slot].other >> (64 - CELLS)


class ConnectFour(Game):
    name = "connect_four"
    players = ("X", "O")
    layout = InputLayout((InputTensor((2, ROWS, COLUMNS), Packing.BIT_PER_CELL),))
    logit_count = COLUMNS
    max_legal_actions = COLUMNS

    def _parse(self, start: str, moves: Sequence[str]) -> Position:
        if start.strip() not in ("", "startpos"):
            raise InvalidInputError(
                f"start: {quoted(start)} should be empty; give a Connect Four position as moves"
            )
        columns = bytes(map(COLUMN_OF_NAME.get, map(str.strip, moves), itertools.repeat(COLUMNS)))
        if (bad := columns.find(COLUMNS)) >= 0:
            raise InvalidInputError(f"moves[{bad}]: {quoted(moves[bad])} is not a column, 1 to 7")
        state = bytearray(STATE.itemsize)
        played, status = _replay(np.frombuffer(state, STATE), columns)
        if played < len(moves):
            cause = f"column {columns[played] + 1} is full" if status == PLAYING else None
            raise InvalidInputError(f"moves[{played}]: {cause or 'the game is already over'}")
        mover = played % 2
        winner = 1 - mover if status == LOST else None
        outcome = None if status == PLAYING else Outcome(winner, RULES[status])
        return Position(self, bytes(state), mover, outcome)

    def legal_actions(self, position: Position) -> list[str]:
        return [] if position.outcome else self.named_leaves([position])[1]

    def notation(self, position: Position) -> str:
        return ""

    def diagram(self, position: Position) -> str:
        own, other, mover = np.frombuffer(position.state, STATE)[0].item()
        cells = [
            self.players[mover ^ (other >> cell & 1)] if (own | other) >> cell & 1 else "."
            for cell in range(CELLS)
        ]
        rows = [cells[start : start + COLUMNS] for start in range(0, CELLS, COLUMNS)]
        return "\n".join(" ".join(row) for row in [*rows, COLUMN_NAMES])

    def new_states(self) -> States:
        return _ConnectFourStates(self, STATE, COLUMN_NAMES)


class _ConnectFourStates(RecordStates):
    rule_names = RULES

    def play(self, roots: Ints, codes: Ints) -> Records:
        statuses = np.empty(len(roots), STATUS)
        _play_moves(self._states, roots, codes, statuses)
        return statuses

    def _step(self, steps: Records, observations: Records, actions: Ints) -> None:
        _step(self._states, steps, observations, actions)

    def encode(self, slots: Ints) -> Bytes:
        rows = np.empty((len(slots), self.game.layout.row_bytes), BYTE)
        _encode(self._states, slots, rows)
        return rows
