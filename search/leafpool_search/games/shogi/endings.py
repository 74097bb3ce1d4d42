"""Whether a game has ended, and how."""

from leafpool_search.compiled import Ints, Record, kernel
from leafpool_search.core.referee import DRAW, GOES_ON
from leafpool_search.games.shogi.movegen import list_moves
from leafpool_search.games.shogi.repetition import FOURFOLD, repetition_value
from leafpool_search.games.shogi.wins import can_declare

RULES = ("", "checkmate", "no_legal_move", "repetition", "perpetual_check", "declaration")
CHECKMATE, NO_LEGAL_MOVE, REPETITION, PERPETUAL_CHECK, DECLARATION = range(1, len(RULES))


@kernel
def ending(board: Record, seen: Record, scratch: Record, labels: Ints) -> tuple[int, int]:
    """Return the rule and the winner, given the position's entry in the game's history."""
    if seen.times == FOURFOLD:
        value = repetition_value(board, seen.first_ply + 0)
        return (PERPETUAL_CHECK, board.mover ^ (value < 0)) if value else (REPETITION, DRAW)
    if can_declare(board) or list_moves(board, scratch, labels, 0) > 0:
        return GOES_ON, DRAW
    return CHECKMATE if board.in_check else NO_LEGAL_MOVE, 1 - board.mover
