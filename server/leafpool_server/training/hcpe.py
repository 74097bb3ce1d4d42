"""dlshogi's training records: hcpe holds single positions, and hcpe3 whole games."""

import struct
from collections.abc import Iterator
from pathlib import Path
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
from leafpool_server.training.examples import Record, Sample

HCPE = struct.Struct("<32shHBx")  # position, score, move, result
BLACKS_OUTCOME = {0: 0.0, 1: 1.0, 2: -1.0}
RESULT_MASK = 3  # the higher bits say which rule ended the game

_CODES = {kind: KINDS[SYMBOLS[kind]] for kind in range(PAWN, GOLD + 1)}
BOARD_CODES = {"0": EMPTY} | {codes.on_board: kind for kind, codes in _CODES.items()}
HAND_CODES = {codes.in_hand: kind for kind, codes in _CODES.items()}
HAND_CODES |= {codes.out_of_play: EMPTY for codes in _CODES.values()}


def read_hcpe(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        while file.peek():
            position, score, move, result = HCPE.unpack(_read(file, HCPE.size))
            setup = decode_position(position)
            sample = Sample(0, {_move(move): 1}, value_of(score), _outcome(result, setup.mover))
            yield Record(sfen.write(setup), [], [sample])


def read_hcpe3(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        while file.peek():
            position, length, result, _ = GAME_HEADER.unpack(_read(file, GAME_HEADER.size))
            setup = decode_position(position)
            moves, samples = [], []
            for ply in range(length):
                move, score, count = MOVE_HEADER.unpack(_read(file, MOVE_HEADER.size))
                moves.append(_move(move))
                candidates = CANDIDATE.iter_unpack(_read(file, count * CANDIDATE.size))
                # A move without candidates, such as one from a book, is not to be learned.
                if policy := {_move(code): visits for code, visits in candidates}:
                    outcome = _outcome(result, (setup.mover + ply) % 2)
                    samples.append(Sample(ply, policy, value_of(score), outcome))
            yield Record(sfen.write(setup), moves, samples)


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
        raise InvalidInputError("the file ends in the middle of a record")
    return data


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
