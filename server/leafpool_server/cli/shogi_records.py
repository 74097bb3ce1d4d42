"""Shogi games in the files that shogi programs use."""

from pathlib import Path

from rsshogi.record import Record, RecordMetadata

from leafpool_client.match import GameRecord
from leafpool_client.usi.notation import DECLARE, INITIAL, read_position
from leafpool_server.cli.errors import CommandError
from leafpool_server.cli.shogi_formats import kanji_counts, read_csa, read_kif

SUFFIXES = (".kif", ".kifu", ".csa")

_DRAWS = {"repetition": "DRAW_BY_REPETITION", "move_limit": "DRAW_BY_MAX_PLIES"}
_WINS = {
    "declaration": "_BY_DECLARATION",
    "illegal_move": "_BY_ILLEGAL_MOVE",
    "perpetual_check": "_BY_ILLEGAL_MOVE",
    "time_forfeit": "_BY_TIMEOUT",
}


def is_record(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def read_record(path: Path) -> tuple[str, list[str]]:
    """The start and the main line of a KIF or CSA file."""
    try:
        text = "\n".join(_decode(path.read_bytes()).splitlines())
        record = read_csa(text) if path.suffix.lower() == ".csa" else read_kif(text)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise CommandError(f"{path}: {error}") from None
    return read_position(record.to_usi_position())


def write_kif(path: Path, game: GameRecord) -> None:
    """As UTF-8, so the name should end in `.kifu`."""
    winner, rule = game["winner"], game["rule"]
    result = _DRAWS[rule] if winner is None else f"{('BLACK', 'WHITE')[winner]}_WIN"
    black, white = game["players"]
    record = Record.from_usi_main_line(
        game["start"] or INITIAL,
        [move for move in game["moves"] if move != DECLARE],
        result=result + _WINS.get(rule, ""),
        metadata=RecordMetadata(black_player=black, white_player=white),
    )
    path.write_text(kanji_counts(record.to_kif()), encoding="utf-8")


def _decode(data: bytes) -> str:
    # Both formats are Shift_JIS by tradition, and newer programs write UTF-8 under any suffix.
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp932")
