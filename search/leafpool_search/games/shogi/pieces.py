"""Sides, kinds of piece and their names. A piece is `side * SIDE_STRIDE + kind`."""

BLACK, WHITE = 0, 1
PLAYERS = ("Black", "White")
US, THEM = 0, 1  # the side to move and its opponent

# The kinds are in the order of dlshogi's planes and drop labels.
EMPTY, PAWN, LANCE, KNIGHT, SILVER, BISHOP, ROOK, GOLD, KING = range(9)
PROMOTED = 8  # added to a kind up to ROOK
HORSE, DRAGON = BISHOP + PROMOTED, ROOK + PROMOTED
KINDS = DRAGON

SIDE_STRIDE = 16
KIND_MASK = SIDE_STRIDE - 1
UNPROMOTED_MASK = PROMOTED - 1  # the kind that a captured piece has in hand
PIECE_CODES = 2 * SIDE_STRIDE
HAND_SLOTS = GOLD + 1  # a hand is indexed by kind

SUPPLY = {PAWN: 18, LANCE: 4, KNIGHT: 4, SILVER: 4, BISHOP: 2, ROOK: 2, GOLD: 4}

_BASIC_NAMES = ["pawn", "lance", "knight", "silver", "bishop", "rook", "gold", "king"]
_BASIC_SYMBOLS = "PLNSBRGK"
KIND_NAMES = dict(
    enumerate(_BASIC_NAMES + [f"promoted {name}" for name in _BASIC_NAMES[:ROOK]], PAWN)
)
_KIND_SYMBOLS = [*_BASIC_SYMBOLS, *(f"+{symbol}" for symbol in _BASIC_SYMBOLS[:ROOK])]
SYMBOLS = {  # as in SFEN, where the first side is Black
    side * SIDE_STRIDE + kind: symbol.lower() if side == WHITE else symbol
    for side in (BLACK, WHITE)
    for kind, symbol in enumerate(_KIND_SYMBOLS, PAWN)
}
