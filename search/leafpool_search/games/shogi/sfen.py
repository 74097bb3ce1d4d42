"""Reading SFEN as people paste it, refusing impossible positions, and writing it."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from leafpool_search.compiled import Record
from leafpool_search.core.game import MAX_MOVES
from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.games.shogi.geometry import DEAD_RANKS, SIZE
from leafpool_search.games.shogi.labels import RANK_NAMES, SQUARE_NAMES
from leafpool_search.games.shogi.pieces import (
    BISHOP,
    BLACK,
    EMPTY,
    GOLD,
    HAND_SLOTS,
    KIND_MASK,
    KIND_NAMES,
    KING,
    KNIGHT,
    LANCE,
    PAWN,
    PLAYERS,
    ROOK,
    SIDE_STRIDE,
    SILVER,
    SUPPLY,
    SYMBOLS,
    UNPROMOTED_MASK,
    WHITE,
)

INITIAL = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
MAX_LENGTH = 10 * MAX_MOVES  # enough for the longest list of moves

_SIDE_LETTERS = ("b", "w")
_HAND_ORDER = (ROOK, BISHOP, GOLD, SILVER, KNIGHT, LANCE, PAWN)
_PIECES = {symbol: piece for piece, symbol in SYMBOLS.items()}
_CELLS = {symbol: bytes([piece]) for symbol, piece in _PIECES.items()}
_CELLS |= {str(run): bytes(run) for run in range(1, SIZE + 1)}
_UNPROMOTED = bytes(piece & UNPROMOTED_MASK for piece in range(256))  # a table for `translate`
_BOARD_TOKEN = re.compile(r"\+?.")
_HAND_ITEM = re.compile(r"([1-9][0-9]?)?([PLNSBRGplnsbrg])")
_HANDS = re.compile(rf"-|(?:{_HAND_ITEM.pattern}){{1,{sum(SUPPLY.values())}}}")
_MOVE_NUMBER = re.compile(r"[0-9]{1,9}")


class Setup(NamedTuple):
    """What an SFEN says, in Black's view."""

    cells: bytes  # [square]
    hands: Sequence[int]  # [side * HAND_SLOTS + kind]
    mover: int
    move_number: int


def refusal(cause: str) -> InvalidInputError:
    return InvalidInputError(f"start: {cause}")


def split_start(start: str) -> tuple[str, list[str]]:
    """Return the bare SFEN and the moves of anything from "" to a USI `position` command."""
    if len(start) > MAX_LENGTH:
        raise refusal(f"{len(start)} characters is over the limit of {MAX_LENGTH}")
    words = start.split()
    cut = words.index("moves") if "moves" in words else len(words)
    fields, moves = words[:cut], words[cut + 1 :]
    if not fields:
        return INITIAL, moves
    for keyword in ("position", "sfen"):
        if len(fields) > 1 and fields[0] == keyword:
            del fields[0]
    return INITIAL if fields == ["startpos"] else " ".join(fields), moves


def read(sfen: str) -> Setup:
    """Parse an SFEN, and refuse impossible pieces. The caller must look for a king in check."""
    match sfen.split():
        case [board, side, hands]:
            number = "1"
        case [board, side, hands, number]:
            pass
        case _:
            raise refusal(
                f"{quoted(sfen)} is not an SFEN: expected a board, a side, hands and a move number"
            )
    if side not in _SIDE_LETTERS:
        raise refusal(f"the side to move is {quoted(side)}, not 'b' or 'w'")
    if not _MOVE_NUMBER.fullmatch(number):
        raise refusal(f"the move number is {quoted(number)}, not a number of up to 9 digits")
    setup = Setup(_read_board(board), _read_hands(hands), _SIDE_LETTERS.index(side), int(number))
    _check_supply(setup)
    for owner in (BLACK, WHITE):
        _check_placement(setup.cells, owner)
    return setup


def _read_board(text: str) -> bytes:
    ranks = text.split("/")
    if len(ranks) != SIZE:
        raise refusal(f"the board has {len(ranks)} ranks, not {SIZE}")
    cells = bytearray(SIZE * SIZE)
    for rank, row_text in enumerate(ranks):
        try:
            row = b"".join([_CELLS[token] for token in _BOARD_TOKEN.findall(row_text)])
        except KeyError as error:
            cause = f"{quoted(error.args[0])} in rank {RANK_NAMES[rank]} is not a piece"
            raise refusal(cause) from None
        if len(row) != SIZE:
            raise refusal(f"rank {RANK_NAMES[rank]} has {len(row)} squares, not {SIZE}")
        cells[rank::SIZE] = row[::-1]
    return bytes(cells)


def _read_hands(text: str) -> list[int]:
    if not _HANDS.fullmatch(text):
        raise refusal(f"the hands are {quoted(text)}, not '-' or a list such as 'R2Pb'")
    hands = [0] * (2 * HAND_SLOTS)
    for number, symbol in _HAND_ITEM.findall(text):
        side, kind = divmod(_PIECES[symbol], SIDE_STRIDE)
        hands[side * HAND_SLOTS + kind] += int(number or 1)
    return hands


def _check_supply(setup: Setup) -> None:
    kinds = setup.cells.translate(_UNPROMOTED)
    for kind, supply in SUPPLY.items():
        total = kinds.count(kind) + sum(setup.hands[kind::HAND_SLOTS])
        if total > supply:
            raise refusal(f"there are {total} {KIND_NAMES[kind]}s, and a set has {supply}")
    kings = [setup.cells.count(side * SIDE_STRIDE + KING) for side in (BLACK, WHITE)]
    if not any(kings):
        raise refusal("neither side has a king")
    if max(kings) > 1:
        raise refusal(f"{PLAYERS[kings.index(max(kings))]} has {max(kings)} kings")


def _check_placement(cells: bytes, side: int) -> None:
    pieces = side * SIDE_STRIDE
    for file in range(SIZE):
        if cells.count(pieces + PAWN, SIZE * file, SIZE * (file + 1)) > 1:
            raise refusal(f"{PLAYERS[side]} has two pawns on file {file + 1}")
    for kind, depth in DEAD_RANKS.items():
        for rank in range(depth) if side == BLACK else range(SIZE - depth, SIZE):
            if (file := cells[rank::SIZE].find(pieces + kind)) >= 0:
                square = SQUARE_NAMES[SIZE * file + rank]
                raise refusal(f"{PLAYERS[side]}'s {KIND_NAMES[kind]} on {square} can never move")


def setup_of(board: Record, first_move_number: int) -> Setup:
    """Return the setup of a board record, turned back to Black's view."""
    cells, hands, mover = board["cells"].tolist(), board["hands"], int(board["mover"])
    if mover == WHITE:
        cells = [piece ^ SIDE_STRIDE if piece & KIND_MASK else EMPTY for piece in reversed(cells)]
        hands = hands[::-1]
    return Setup(bytes(cells), hands.ravel().tolist(), mover, first_move_number + int(board["ply"]))


def write(setup: Setup) -> str:
    board = "/".join(_write_rank(_row(setup, rank)) for rank in range(SIZE))
    hands = "".join(_hand_items(setup, BLACK) + _hand_items(setup, WHITE))
    return f"{board} {_SIDE_LETTERS[setup.mover]} {hands or '-'} {setup.move_number}"


def draw(setup: Setup) -> str:
    """Return an ASCII diagram with Black, in capitals, at the bottom."""

    def hand(side: int) -> str:
        return f"{PLAYERS[side]}'s hand: {' '.join(_hand_items(setup, side)) or '-'}"

    def line(labels: Sequence[object]) -> str:
        return " ".join(f"{label:>2}" for label in labels)

    ranks = [
        line([*(SYMBOLS.get(piece, ".") for piece in _row(setup, rank)), name])
        for rank, name in enumerate(RANK_NAMES)
    ]
    return "\n".join([hand(WHITE), line(range(SIZE, 0, -1)), *ranks, hand(BLACK)])


def _row(setup: Setup, rank: int) -> bytes:
    """Return a rank's cells from file 9 to file 1, as SFEN writes them."""
    return setup.cells[rank::SIZE][::-1]


def _write_rank(row: bytes) -> str:
    runs = ((piece, len(list(run))) for piece, run in itertools.groupby(row))
    return "".join(str(run) if piece == EMPTY else SYMBOLS[piece] * run for piece, run in runs)


def _hand_items(setup: Setup, side: int) -> list[str]:
    return [
        f"{held if held > 1 else ''}{SYMBOLS[side * SIDE_STRIDE + kind]}"
        for kind in _HAND_ORDER
        if (held := setup.hands[side * HAND_SLOTS + kind])
    ]
