"""dlshogi's training records: hcpe holds single positions, and hcpe3 whole games."""

import functools
import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

from leafpool_client.selfplay.hcpe3 import CANDIDATE, GAME_HEADER, KINDS, MOVE_HEADER
from leafpool_client.usi.notation import value_of
from leafpool_search import InvalidInputError
from leafpool_search.games.shogi import sfen
from leafpool_search.games.shogi.geometry import SQUARES
from leafpool_search.games.shogi.labels import MOVE_NAMES
from leafpool_search.games.shogi.pieces import (
    BLACK,
    EMPTY,
    GOLD,
    HAND_SLOTS,
    KING,
    PAWN,
    PROMOTED,
    SIDE_STRIDE,
    SYMBOLS,
    WHITE,
)
from leafpool_server.training.records import Record, Sample

HCPE = struct.Struct("<32shHBx")  # position, score, move, result
BLACKS_OUTCOME = {0: 0.0, 1: 1.0, 2: -1.0}
RESULT_MASK = 3  # the higher bits say which rule ended the game
SKIPPED_AT_ONCE = 1024
CUT_SHORT = "the file ends in the middle of a record"

_CODES = {kind: KINDS[SYMBOLS[kind]] for kind in range(PAWN, GOLD + 1)}
BOARD_CODES = {"0": EMPTY} | {codes.on_board: kind for kind, codes in _CODES.items()}
HAND_CODES = {codes.in_hand: kind for kind, codes in _CODES.items()}
HAND_CODES |= {codes.out_of_play: EMPTY for codes in _CODES.values()}


def read_hcpe(data: bytes) -> Iterator[Record]:
    for position, score, move, result in HCPE.iter_unpack(data):
        setup = decode_position(position)
        sample = Sample(0, [_move(move)], [1], value_of(score), _outcome(result, setup.mover))
        yield Record(sfen.write(setup), [], [sample])


def read_hcpe3(data: bytes) -> Iterator[Record]:
    for position, result, plies in _games(io.BytesIO(data)):
        setup = decode_position(position)
        moves, samples = [], []
        for ply, (move, score, candidates) in enumerate(plies):
            moves.append(_move(move))
            # A move without candidates, such as one from a book, is not to be learned.
            if candidates:
                codes, visits = zip(*CANDIDATE.iter_unpack(candidates), strict=True)
                outcome = _outcome(result, (setup.mover + ply) % 2)
                samples.append(Sample(ply, [*map(_move, codes)], visits, value_of(score), outcome))
        yield Record(sfen.write(setup), moves, samples)


def skip_hcpe(file: BinaryIO) -> Iterator[int]:
    """Move through `file` by whole records, and yield the positions of each step."""
    while block := file.read(SKIPPED_AT_ONCE * HCPE.size):
        if len(block) % HCPE.size:
            raise InvalidInputError(CUT_SHORT)
        yield len(block) // HCPE.size


def skip_hcpe3(file: BinaryIO) -> Iterator[int]:
    """Move through `file` game by game, and yield the moves of each."""
    return (len(plies) for _, _, plies in _games(file))


def _games(file: BinaryIO) -> Iterator[tuple[bytes, int, list[tuple[int, int, bytes]]]]:
    """Yield each game's position and result, and the move, score and candidates of each ply."""
    while first := file.read(1):
        position, length, result, _ = GAME_HEADER.unpack(first + _read(file, GAME_HEADER.size - 1))
        plies = []
        for _ in range(length):
            move, score, count = MOVE_HEADER.unpack(_read(file, MOVE_HEADER.size))
            plies.append((move, score, _read(file, count * CANDIDATE.size)))
        yield position, result, plies


def decode_position(packed: bytes) -> sfen.Setup:
    """32 bytes hold the mover, both kings' squares, all other squares, and then the hands."""
    bits = f"{int.from_bytes(packed, 'little'):0256b}"[::-1]
    kings = {int(bits[1:8][::-1], 2): BLACK, int(bits[8:15][::-1], 2): WHITE}
    cells, hands = bytearray(SQUARES), [0] * (2 * HAND_SLOTS)
    at = 15
    try:
        for square in range(SQUARES):
            if square in kings:
                cells[square] = kings[square] * SIDE_STRIDE + KING
                continue
            kind, at = _decode_kind(bits, at, BOARD_CODES)
            if kind != EMPTY:
                promoted = kind != GOLD and bits[at + 1] == "1"
                cells[square] = int(bits[at]) * SIDE_STRIDE + kind + PROMOTED * promoted
                at += 1 if kind == GOLD else 2
        while at < len(bits):
            kind, at = _decode_kind(bits, at, HAND_CODES)
            if kind != EMPTY:
                hands[int(bits[at]) * HAND_SLOTS + kind] += 1
                at += 1
    except IndexError:
        raise InvalidInputError("a position is not in Huffman code") from None
    return sfen.Setup(bytes(cells), hands, mover=int(bits[0]), move_number=1)


def _decode_kind(bits: str, at: int, codes: dict[str, int]) -> tuple[int, int]:
    """The kind whose code starts at `at`, and where that code ends."""
    code = ""
    while code not in codes:
        code += bits[at + len(code)]
    return codes[code], at + len(code)


def _read(file: BinaryIO, size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise InvalidInputError(CUT_SHORT)
    return data


@functools.cache
def _move(packed: int) -> str:
    target, origin, promotes = packed & 127, packed >> 7 & 127, packed >> 14 & 1
    if target >= SQUARES or origin >= SQUARES + GOLD:
        raise InvalidInputError(f"{packed} is not the code of a move")
    name: str = MOVE_NAMES[2 * (SQUARES * origin + target) + promotes]
    return name


def _outcome(result: int, mover: int) -> float:
    if (outcome := BLACKS_OUTCOME.get(result & RESULT_MASK)) is None:
        raise InvalidInputError(f"{result} is not the code of a result")
    return outcome if mover == BLACK else -outcome
