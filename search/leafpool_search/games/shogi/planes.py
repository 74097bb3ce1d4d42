"""dlshogi's input planes, as packed bits."""

import numpy as np

from leafpool_search.compiled import (
    Bytes,
    Ints,
    Record,
    Records,
    Words,
    entry_point,
    inlined,
    kernel,
)
from leafpool_search.evaluation.layout import InputLayout, InputTensor, Packing
from leafpool_search.games.shogi.bitboard import WORD_BITS, Bitboard, load, low_word, squares
from leafpool_search.games.shogi.board import all_occupied, unblocked
from leafpool_search.games.shogi.geometry import NOWHERE, REACH, SIZE, SQUARES
from leafpool_search.games.shogi.pieces import (
    BISHOP,
    GOLD,
    KIND_MASK,
    KINDS,
    KNIGHT,
    LANCE,
    PAWN,
    ROOK,
    SILVER,
    US,
)

# Each side has a plane per kind for its pieces, the same for their attacks, and then the
# squares that it attacks at least once, twice and three times.
_FIRST_ATTACK_PLANE = KINDS
_FIRST_COUNT_PLANE = 2 * KINDS
_SIDE_PLANES = _FIRST_COUNT_PLANE + 3

# Each side's hand is in unary, listed here as (kind, planes). A plane for check follows the hands.
_HAND_PLANES = ((PAWN, 8), (LANCE, 4), (KNIGHT, 4), (SILVER, 4), (GOLD, 4), (BISHOP, 2), (ROOK, 2))
_CHECK_PLANE = 2 * sum(planes for _, planes in _HAND_PLANES)

LAYOUT = InputLayout(
    (
        InputTensor((2 * _SIDE_PLANES, SIZE, SIZE), Packing.BIT_PER_CELL),
        InputTensor((_CHECK_PLANE + 1, SIZE, SIZE), Packing.BIT_PER_PLANE),
    )
)


@inlined
def _paint(row: Words, plane: int, bits: Bitboard) -> None:
    """Add squares to a plane. It spans up to three words; the row's last covers an overhang."""
    word, shift = divmod(plane * SQUARES, WORD_BITS)
    carried = bits >> (WORD_BITS - shift)
    row[word] |= low_word(bits << shift)
    row[word + 1] |= low_word(carried)
    row[word + 2] |= low_word(carried >> WORD_BITS)


@inlined
def _paint_side(row: Words, board: Record, side: int) -> None:
    first, own = side * _SIDE_PLANES, load(board.occupied[side])
    occupied, pawns, sliders = all_occupied(board), own & load(board.pawns), load(board.sliders)
    # Each pawn attacks the next square of its file, and none stands on the last.
    once, twice, thrice = pawns >> 1 if side == US else pawns << 1, NOWHERE, NOWHERE
    _paint(row, first, pawns)
    _paint(row, first + _FIRST_ATTACK_PLANE, once)
    # Taking the sliders apart from the others spares the processor a branch that it cannot predict.
    for slides in (False, True):
        for square in squares(own & sliders if slides else (own ^ pawns) & ~sliders):
            piece = board.cells[square]
            plane, attacked = first + (piece & KIND_MASK) - PAWN, load(REACH[piece, square])
            if slides:
                attacked = unblocked(square, attacked, occupied)
            word, shift = divmod(plane * SQUARES + square, WORD_BITS)
            row[word] |= np.uint64(1) << np.uint64(shift)
            _paint(row, plane + _FIRST_ATTACK_PLANE, attacked)
            thrice |= twice & attacked
            twice |= once & attacked
            once |= attacked
    _paint(row, first + _FIRST_COUNT_PLANE, once)
    _paint(row, first + _FIRST_COUNT_PLANE + 1, twice)
    _paint(row, first + _FIRST_COUNT_PLANE + 2, thrice)


@kernel
def _hands_and_check(board: Record) -> int:
    bits = plane = 0
    for side in range(2):
        for kind, planes in _HAND_PLANES:
            bits |= ((1 << min(board.hands[side, kind], planes)) - 1) << plane
            plane += planes
    return bits | (1 << _CHECK_PLANE if board.in_check else 0)


@entry_point
def encode(boards: Records, slots: Ints, rows: Bytes) -> None:
    """Write the board in each slot to a row of `LAYOUT`."""
    words = rows.view(np.uint64)
    for index in range(len(slots)):
        board, row = boards[slots[index]], words[index]
        row[:] = 0
        for side in range(2):
            _paint_side(row, board, side)
        row[-1] = _hands_and_check(board)
