"""From a start and a list of moves to a checked position."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leafpool_search.compiled import Ints, Record, Records, brief, kernel
from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.game import MAX_MOVES, Outcome
from leafpool_search.games.shogi import sfen
from leafpool_search.games.shogi.bitboard import only
from leafpool_search.games.shogi.board import BOARD, play, set_up
from leafpool_search.games.shogi.geometry import SQUARES
from leafpool_search.games.shogi.illegal import why_illegal
from leafpool_search.games.shogi.labels import DECLARE, MOVE_CODES, move_code, read_move_code
from leafpool_search.games.shogi.movegen import (
    MAX_LEGAL_MOVES,
    list_board_moves,
    list_drops,
    list_moves,
)
from leafpool_search.games.shogi.pieces import PLAYERS
from leafpool_search.games.shogi.repetition import (
    FOURFOLD,
    SIGHTING,
    carry_over,
    new_history,
    remember,
    repetition_value,
)
from leafpool_search.games.shogi.wins import NO_MOVE, can_declare

_PLAYING, _CAN_DECLARE, _CHECKMATED, _NO_LEGAL_MOVE, _REPEATED = range(5)
_WORKSPACE_BOARDS = 3


class ShogiState(NamedTuple):
    """The `state` of a shogi `Position`. Bytes are immutable, and quick to join into a batch."""

    board: bytes  # a BOARD
    history: bytes  # a table of SIGHTING, this position included
    first_move_number: int
    can_declare: bool


def workspace(board: bytes) -> tuple[Records, Ints]:
    """The board followed by two spares, and room for two lists of moves."""
    boards = np.frombuffer(bytearray(board * _WORKSPACE_BOARDS), BOARD)
    return boards, np.empty(2 * MAX_LEGAL_MOVES, np.int32)


@kernel
def _find_label(board: Record, code: int, scratch: Record, labels: Ints) -> int:
    """The legal action with this move code, or `NO_MOVE`."""
    origin, target, _ = read_move_code(board, code)
    if origin < SQUARES:
        end = list_board_moves(board, only(origin), labels, 0)
    else:
        end = list_drops(board, only(target), scratch, labels, 0)
    for index in range(end):
        label: int = labels[index] + 0
        if move_code(board, label) == code:
            return label
    return NO_MOVE


@brief
def _play_out(
    boards: Records, labels: Ints, codes: Ints, earlier: Records, history: Records
) -> tuple[int, int, int]:
    """Play until the moves run out, one is illegal, or the game ends.

    Returns the moves played, the state of play, and the mover's value if it is `_REPEATED`.
    The position reached is `boards[played % 2]`. `earlier` is the history up to the first board,
    or empty if the game starts there.
    """
    board, scratch = boards[0], boards[2]
    if len(earlier):
        carry_over(earlier, history)
    else:
        remember(history, board)
    played = 0
    while played < len(codes) and codes[played] != NO_MOVE:
        label = _find_label(board, codes[played] + 0, scratch, labels)
        if label == NO_MOVE:
            break
        played += 1
        play(board, label, boards[played % 2])
        board = boards[played % 2]
        seen = remember(history, board)
        if seen.times == FOURFOLD:
            return played, _REPEATED, repetition_value(board, seen.first_ply + 0)
    if can_declare(board):
        return played, _CAN_DECLARE, 0
    if list_moves(board, scratch, labels, 0) > 0:
        return played, _PLAYING, 0
    return played, _CHECKMATED if board.in_check else _NO_LEGAL_MOVE, 0


@functools.lru_cache(maxsize=256)  # most games share a few starts
def _start(text: str) -> tuple[bytes, int, int]:
    """The board of a bare SFEN, its mover and its move number."""
    setup = sfen.read(text)
    boards = np.zeros(2, BOARD)
    set_up(boards, np.frombuffer(setup.cells, np.uint8), np.array(setup.hands, np.uint8))
    idle = 1 - setup.mover
    if boards["in_check"][idle]:
        raise sfen.refusal(f"{PLAYERS[idle]}'s king is in check, but {PLAYERS[setup.mover]} moves")
    return boards[setup.mover].tobytes(), setup.mover, setup.move_number


def _outcome(status: int, value: int, mover: int) -> Outcome | None:
    if status == _CHECKMATED:
        return Outcome(1 - mover, "checkmate")
    if status == _NO_LEGAL_MOVE:
        return Outcome(1 - mover, "no_legal_move")
    if status != _REPEATED:
        return None
    if value == 0:
        return Outcome(None, "repetition")
    return Outcome(mover if value > 0 else 1 - mover, "perpetual_check")


def replay(start: str, moves: Sequence[str]) -> tuple[ShogiState, int, Outcome | None]:
    """The state, mover and outcome after `moves`, or `InvalidInputError`."""
    text, tail = sfen.split_start(start)
    moves = [*tail, *map(str.strip, moves)]
    if len(moves) > MAX_MOVES:
        raise sfen.refusal(f"its moves make {len(moves)} in all, over the limit of {MAX_MOVES}")
    board, mover, move_number = _start(text)
    return _go_on(ShogiState(board, b"", move_number, False), mover, moves, len(moves), len(tail))


def play_last(state: ShogiState, mover: int, move: str) -> tuple[ShogiState, int, Outcome | None]:
    """As `replay`, for one more move in a game that goes on."""
    ply = np.frombuffer(state.board, BOARD)["ply"].item()
    return _go_on(state, mover, [move], ply + 1, 0)


def _go_on(
    first: ShogiState, first_mover: int, moves: list[str], plies: int, in_start: int
) -> tuple[ShogiState, int, Outcome | None]:
    """The game will have `plies` moves. So many of `moves` as `in_start` came in its `start`."""
    boards, labels = workspace(first.board)
    codes = np.fromiter(map(MOVE_CODES.get, moves, itertools.repeat(NO_MOVE)), np.int32, len(moves))
    earlier, history = np.frombuffer(first.history, SIGHTING), new_history(plies)
    played, status, value = _play_out(boards, labels, codes, earlier, history)
    board, mover = boards[played % 2], (first_mover + played) % 2
    outcome = _outcome(status, value, mover)
    if status == _CAN_DECLARE and moves[played : played + 1] == [DECLARE]:
        played, outcome = played + 1, Outcome(mover, "declaration")

    if played < len(moves):
        field = f"start: moves[{played}]" if played < in_start else f"moves[{played - in_start}]"
        if outcome is None:
            cause = why_illegal(board, moves[played])
        else:
            cause = f"comes after the game has ended by {outcome.rule.replace('_', ' ')}"
        raise InvalidInputError(f"{field}: {quoted(moves[played])} {cause}")
    declarable = status == _CAN_DECLARE and outcome is None
    state = ShogiState(board.tobytes(), history.tobytes(), first.first_move_number, declarable)
    return state, mover, outcome
