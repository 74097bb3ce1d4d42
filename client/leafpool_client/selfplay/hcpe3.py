"""Shogi games as dlshogi's hcpe3 training records."""

import functools
import math
import re
import struct
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.files import atomic_write
from leafpool_client.selfplay.shards import Decision, Game
from leafpool_client.usi.notation import DECLARE, INITIAL, LOGIT_PER_CENTIPAWN, read_position
from leafpool_client.v1 import leafpool_pb2 as pb

SIZE = 9
SQUARES = SIZE * SIZE
MAX_VISITS = 0xFFFF
MAX_EVAL = 30_000

_DROPS = "PLNSBRG"
_RULE_FLAGS = {"repetition": 4, "declaration": 8, "move_limit": 16}
GAME_HEADER = struct.Struct("<32sHBB")  # position, moves, result, opponent
MOVE_HEADER = struct.Struct("<HhH")  # move, eval, candidates
CANDIDATE = struct.Struct("<HH")  # move, visits


class _Kind(NamedTuple):
    """A kind of piece, and its Huffman codes in the order that their bits are stored."""

    supply: int
    on_board: str  # then a bit for White, and one for promotion if it can promote
    in_hand: str  # then a bit for White
    out_of_play: str


KINDS = {
    "P": _Kind(18, "10", "00", "010"),
    "L": _Kind(4, "1100", "1000", "10010"),
    "N": _Kind(4, "1110", "1100", "11010"),
    "S": _Kind(4, "1101", "1010", "10110"),
    "G": _Kind(4, "11110", "1110", "10111"),
    "B": _Kind(2, "111110", "111110", "1111000"),
    "R": _Kind(2, "111111", "111111", "1111010"),
}


def require_exportable(request: pb.SelfPlayRequest) -> None:
    """Raise `SelfPlayError` unless dlshogi could load the games of `request`."""
    if request.position.game != "shogi":
        raise SelfPlayError("hcpe3 is for shogi alone")
    _require_all_pieces(request.position.start)
    for number, each in enumerate(request.starts):
        _require_all_pieces(each.start, f"starts[{number}]: ")


def write_hcpe3(path: Path, games: Iterable[Game]) -> None:
    """The file appears whole or not at all."""
    with atomic_write(path) as file:
        file.writelines(map(game_record, games))


def game_record(game: Game) -> bytes:
    """A move that no search chose has no candidates, which keeps it out of training."""
    _require_all_pieces(game["start"])
    sfen, earlier = read_position(game["start"])
    decisions = {len(earlier) + each["ply"]: each for each in game["decisions"]}
    moves = [move for move in earlier + game["moves"] if move != DECLARE]
    result = 0 if game["winner"] is None else 1 + game["winner"]
    result |= _RULE_FLAGS.get(game["rule"], 0)
    records = [_move_record(move, decisions.get(ply)) for ply, move in enumerate(moves)]
    header = GAME_HEADER.pack(pack_position(sfen or INITIAL), len(moves), result, 0)
    return header + b"".join(records)


def pack_position(sfen: str) -> bytes:
    """The 32 bytes of a position that has both kings."""
    board, side, hands = sfen.split()[:3]
    pieces = {}  # by square
    for rank, row in enumerate(board.split("/")):
        spelled_out = re.sub(r"\d", lambda empty: "." * int(empty[0]), row)
        for file, piece in enumerate(reversed(re.findall(r"\+?.", spelled_out))):
            pieces[file * SIZE + rank] = piece
    kings = {piece: square for square, piece in pieces.items() if piece in "Kk"}
    if len(kings) != 2:
        raise SelfPlayError(f"hcpe3 cannot hold a position without both kings: {sfen}")
    held = _held(hands)
    in_play = Counter(piece[-1].upper() for piece in (*pieces.values(), *held.elements()))

    bits = [_bit(side == "w"), *(f"{kings[king]:07b}"[::-1] for king in "Kk")]
    bits += [_board_code(pieces[square]) for square in range(SQUARES)]
    for white in (False, True):
        for letter, kind in KINDS.items():
            bits.append((kind.in_hand + _bit(white)) * held[letter.lower() if white else letter])
    bits += [kind.out_of_play * (kind.supply - in_play[letter]) for letter, kind in KINDS.items()]
    return int("".join(bits)[::-1], 2).to_bytes(32, "little")


@functools.cache
def pack_move(usi: str) -> int:
    """The destination in bits 0-6, the origin in 7-13 and promotion in 14."""
    origin = SQUARES + _DROPS.index(usi[0]) if usi[1] == "*" else _square(usi[:2])
    return _square(usi[2:4]) | origin << 7 | usi.endswith("+") << 14


def _require_all_pieces(start: str, where: str = "") -> None:
    fields = read_position(start)[0].upper().split()
    if len(fields) < 3:  # This is the initial position, or one that the server will refuse.
        return
    supply = Counter({letter: kind.supply for letter, kind in KINDS.items()} | {"K": 2})
    if missing := supply - Counter(fields[0]) - _held(fields[2]):
        raise SelfPlayError(
            f"{where}the start lacks {' '.join(missing.elements())}, and dlshogi cannot load an "
            "hcpe3 file with a handicap game in it: it needs all 40 pieces"
        )


def _held(hands: str) -> Counter[str]:
    held: Counter[str] = Counter()
    for count, letter in re.findall(r"(\d*)([A-Za-z])", hands):
        held[letter] += int(count or 1)
    return held


def _move_record(move: str, decision: Decision | None) -> bytes:
    if decision is None:
        return MOVE_HEADER.pack(pack_move(move), 0, 0)
    # The format has room for visits only, so the improved policy is scaled into them.
    candidates = [
        CANDIDATE.pack(pack_move(action), visits)
        for action, share in zip(decision["actions"], decision["policy"], strict=True)
        if (visits := round(share * MAX_VISITS)) and action != DECLARE
    ]
    evaluation = _evaluation(decision["root_value"])
    return MOVE_HEADER.pack(pack_move(move), evaluation, len(candidates)) + b"".join(candidates)


def _evaluation(value: float) -> int:
    """Unlike a score for a GUI, this tells a certain result from a likely one."""
    if abs(value) >= 1:
        return int(math.copysign(MAX_EVAL, value))
    return round(2 * math.atanh(value) / LOGIT_PER_CENTIPAWN)


def _board_code(piece: str) -> str:
    letter = piece[-1].upper()
    if letter not in KINDS:
        return "" if letter == "K" else "0"
    promotion = "" if letter == "G" else _bit(piece[0] == "+")
    return KINDS[letter].on_board + _bit(piece.islower()) + promotion


def _square(name: str) -> int:
    return (int(name[0]) - 1) * SIZE + ord(name[1]) - ord("a")


def _bit(flag: bool) -> str:
    return "1" if flag else "0"
