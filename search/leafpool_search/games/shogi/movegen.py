"""Legal moves. Each `list_` kernel writes labels to `out` from `end` on, and returns the new end.

`scratch` is a spare board record, on which a pawn drop is tried to see whether it mates.
"""

from leafpool_search.compiled import Ints, Record, inlined, kernel
from leafpool_search.games.shogi.bitboard import Bitboard, load, only, squares
from leafpool_search.games.shogi.board import NO_KING, all_occupied, attacks, play
from leafpool_search.games.shogi.geometry import (
    ALIVE,
    DIRECTION,
    EVERYWHERE,
    FIRST_FILE,
    PROMOTION_ZONE,
    RAY,
    SIZE,
    SQUARES,
)
from leafpool_search.games.shogi.labels import FIRST_PROMOTION, drop_label
from leafpool_search.games.shogi.pieces import GOLD, KING, PAWN, ROOK, THEM, US

# The record with a full set is 593. This bound also holds for any odd position that is accepted:
# every drop on an empty board, and every piece of the set with the most moves that it can have.
_MOST_DROPS = 7 * SQUARES - 4 * SIZE
_MOST_BOARD_MOVES = 4 * 32 + 8 * 10 + 26 * 6 + 8  # rook and bishop, lance and silver, others, king
MAX_LEGAL_MOVES = _MOST_DROPS + _MOST_BOARD_MOVES


@inlined
def _targets(board: Record, origin: int) -> Bitboard:
    """Return the squares to which the mover's piece on `origin` may go."""
    open_squares = ~load(board.occupied[US])
    if board.cells[origin] == KING:
        return load(board.king_moves) & open_squares
    targets = attacks(board, origin, all_occupied(board)) & open_squares & load(board.check_cures)
    if load(board.pinned) & only(origin):
        king = board.kings[US]
        targets &= load(RAY[DIRECTION[king, origin], king])
    return targets


@kernel
def has_board_move(board: Record) -> bool:
    """Return whether any of the mover's pieces on the board can move."""
    for origin in squares(load(board.occupied[US])):  # noqa: SIM110 (no generators in kernels)
        if _targets(board, origin):
            return True
    return False


@kernel
def list_board_moves(board: Record, origins: Bitboard, out: Ints, end: int) -> int:
    """List the moves of the pieces on `origins`."""
    for origin in squares(origins & load(board.occupied[US])):
        kind = board.cells[origin]
        targets = _targets(board, origin)
        for target in squares(targets & load(ALIVE[kind])):
            out[end] = DIRECTION[origin, target] * SQUARES + target
            end += 1
        if kind <= ROOK:
            zone = EVERYWHERE if PROMOTION_ZONE & only(origin) else PROMOTION_ZONE
            for target in squares(targets & zone):
                out[end] = FIRST_PROMOTION + DIRECTION[origin, target] * SQUARES + target
                end += 1
    return end


@kernel
def _pawn_drops(board: Record, targets: Bitboard, scratch: Record) -> Bitboard:
    """Return `targets` without the files that have a pawn, and without a drop that mates."""
    for square in squares(load(board.occupied[US]) & load(board.pawns)):
        targets &= ~(FIRST_FILE << square // SIZE * SIZE)
    king = board.kings[THEM]
    # For a king on the mover's back rank this is the top of the next file, where no pawn drops.
    in_front = king + 1
    if king != NO_KING and targets & only(in_front):
        play(board, drop_label(PAWN, in_front), scratch)
        if not has_board_move(scratch):  # no drop can block a pawn
            targets ^= only(in_front)
    return targets


@kernel
def list_drops(board: Record, onto: Bitboard, scratch: Record, out: Ints, end: int) -> int:
    """List the drops on the squares `onto`."""
    vacant = onto & load(board.check_cures) & ~all_occupied(board)
    for kind in range(PAWN, GOLD + 1):
        if board.hands[US, kind]:
            targets = vacant & load(ALIVE[kind])
            if kind == PAWN:
                targets = _pawn_drops(board, targets, scratch)
            for target in squares(targets):
                out[end] = drop_label(kind, target)
                end += 1
    return end


@kernel
def list_moves(board: Record, scratch: Record, out: Ints, end: int) -> int:
    """List all legal moves."""
    end = list_board_moves(board, EVERYWHERE, out, end)
    return list_drops(board, EVERYWHERE, scratch, out, end)
