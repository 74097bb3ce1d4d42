"""Words for why a move is illegal. The kernels decide that it is; this only explains."""

from leafpool_search.compiled import Record
from leafpool_search.games.shogi.geometry import DEAD_RANKS, SIZE, SQUARES, ZONE_RANKS, paths
from leafpool_search.games.shogi.labels import DECLARE, MOVE_CODES, read_move_code
from leafpool_search.games.shogi.pieces import (
    EMPTY,
    KIND_NAMES,
    PAWN,
    PLAYERS,
    ROOK,
    SIDE_STRIDE,
    US,
)
from leafpool_search.games.shogi.wins import PIECES_TO_DECLARE, POINTS_TO_DECLARE

_EXPOSES_KING = "it leaves the king in check"


def why_illegal(board: Record, move: str) -> str:
    """Return the reason, as the rest of a sentence that starts with the move."""
    if move == DECLARE:
        return (
            "is illegal: a declaration needs the king in the far three ranks and out of check, "
            f"{PIECES_TO_DECLARE} other pieces there, "
            f"and {POINTS_TO_DECLARE[board['mover']]} points there and in hand"
        )
    if move not in MOVE_CODES:
        return "is not a USI move such as '7g7f', '8h2b+' or 'P*5e'"
    origin, target, promotes = read_move_code(board, MOVE_CODES[move])
    if origin >= SQUARES:
        return f"is illegal: {_drop_fault(board, origin - SQUARES + PAWN, target, promotes)}"
    if not EMPTY < board["cells"][origin] < SIDE_STRIDE:
        return f"is illegal: {PLAYERS[board['mover']]} has no piece on {move[:2]}"
    return f"is illegal: {_move_fault(board['cells'].tolist(), origin, target, promotes)}"


def _drop_fault(board: Record, kind: int, target: int, promotes: bool) -> str:
    name, cells = KIND_NAMES[kind], board["cells"]
    file, rank = divmod(target, SIZE)
    faults = {
        "a drop cannot promote": promotes,
        f"{PLAYERS[board['mover']]} has no {name} in hand": not board["hands"][US, kind],
        "the square is taken": cells[target] != EMPTY,
        f"the {name} could never move again": rank < DEAD_RANKS.get(kind, 0),
        "it puts two pawns on one file": kind == PAWN and PAWN in cells.reshape(SIZE, SIZE)[file],
        _EXPOSES_KING: not _cures_check(board, target),
    }
    return _first(faults, otherwise="a pawn drop may not give mate")


def _move_fault(cells: list[int], origin: int, target: int, promotes: bool) -> str:
    kind = cells[origin]
    name = KIND_NAMES[kind]
    ways = [path[: path.index(target)] for path in paths(kind, origin) if target in path]
    in_zone = min(origin % SIZE, target % SIZE) < ZONE_RANKS
    faults = {
        f"a {name} does not move that way": not ways,
        "a piece is in the way": any(cells[square] for way in ways for square in way),
        "it lands on a piece of its own side": EMPTY < cells[target] < SIDE_STRIDE,
        f"a {name} cannot promote": promotes and kind > ROOK,
        "it promotes outside the far three ranks": promotes and not in_zone,
        f"the {name} must promote": not promotes and target % SIZE < DEAD_RANKS.get(kind, 0),
    }
    return _first(faults, otherwise=_EXPOSES_KING)


def _cures_check(board: Record, target: int) -> bool:
    return bool(int.from_bytes(board["check_cures"].tobytes(), "little") >> target & 1)


def _first(faults: dict[str, bool], otherwise: str) -> str:
    return next((fault for fault, applies in faults.items() if applies), otherwise)
