"""KIF and CSA text to rsshogi's records, or `ValueError`.

rsshogi passes over what it does not understand, and would give another position or a shorter
game. So the forms that it misreads are respelled first, and its result is checked.
"""

import re
from collections import Counter

from rsshogi.record import Record

from leafpool_client.usi.notation import INITIAL

_KIF_HANDICAP = re.compile(r"^手合割\W\s*?(\S+)", re.MULTILINE)
_KIF_BOARD = re.compile(r"^\|.*\|", re.MULTILINE)
_KIF_HAND = re.compile(r"(?<=手の持駒\W).*")
_KIF_PIECES = re.compile(r"\s*(なし\s*|([歩香桂銀金角飛]十?[一二三四五六七八九]?\s*)*)")
_KIF_MOVE = re.compile(r"^\s*[0-9]+\s+(\S.*)", re.MULTILINE)
_KIF_VARIATION = re.compile(r"^\s*変化", re.MULTILINE)
_KIF_PIECE_MOVE = re.compile(r"[\d同]")
_DIGITS = ("", *"一二三四五六七八九")

_CSA_START = re.compile(r"^P[I1-9+-].*", re.MULTILINE)
_CSA_MOVE = re.compile(r"(?:^|,)\s*([-+]\d[^,\s]*)", re.MULTILINE)
_CSA_TEXT = re.compile(r"^['$N].*", re.MULTILINE)
_CSA_SET = Counter(FU=18, KY=4, KE=4, GI=4, KI=4, KA=2, HI=2)
_CSA_UNPROMOTED = {"TO": "FU", "NY": "KY", "NK": "KE", "NG": "GI", "UM": "KA", "RY": "HI"}


def read_kif(text: str) -> Record:
    text = re.sub(r"(?m)^上手番", "後手番", kanji_counts(text))
    main_line = re.sub(r"(?m)^[*#].*", "", _KIF_VARIATION.split(text)[0])
    for hand in _KIF_HAND.findall(main_line):
        if not _KIF_PIECES.fullmatch(hand):
            raise ValueError(f"the hand {hand!r} cannot be read; list its pieces")
    record = Record.from_kif_str(text)
    handicap, board = _KIF_HANDICAP.search(main_line), _KIF_BOARD.search(main_line)
    if handicap and handicap[1] != "平手" and not board and record.init_position_sfen == INITIAL:
        raise ValueError(f"the handicap {handicap[1]!r} is unknown, and no board is given")
    moves = _KIF_MOVE.findall(main_line)
    if moves and not _KIF_PIECE_MOVE.match(moves[-1]):
        del moves[-1]  # the way that the game ended
    _check_whole(record, moves, has_start=bool(handicap or board), kind="KIF")
    return record


def kanji_counts(kif: str) -> str:
    """rsshogi writes over ten pieces in a hand with digits, and reads digits as one piece."""

    def spell(number: re.Match[str]) -> str:
        tens, units = divmod(int(number[0]), 10)
        return "十" * tens + _DIGITS[units]

    return _KIF_HAND.sub(lambda hand: re.sub(r"\d\d?", spell, hand[0]), kif)


def read_csa(text: str) -> Record:
    setup = " ".join(_CSA_START.findall(text))
    # 00AL is all the pieces that are left, and rsshogi gives it those of half a set.
    placed = Counter(_CSA_UNPROMOTED.get(code, code) for code in re.findall(r"[A-Z]{2}", setup))
    rest = "".join(f"00{code}" for code in (_CSA_SET - placed).elements())
    if len(games := Record.from_csa_games_str(text.replace("00AL", rest))) > 1:
        raise ValueError(f"it holds {len(games)} games; save one of them alone")
    record = games[0] if games else Record(INITIAL)
    moves = _CSA_MOVE.findall(_CSA_TEXT.sub("", text))
    _check_whole(record, moves, has_start=bool(setup), kind="CSA")
    return record


def _check_whole(record: Record, moves: list[str], *, has_start: bool, kind: str) -> None:
    if not (has_start or moves):
        raise ValueError(f"it has neither a position nor a move in {kind} format")
    if (read := record.move_count) < len(moves):
        raise ValueError(f"move {read + 1}, {moves[read].strip()!r}, cannot be read")
