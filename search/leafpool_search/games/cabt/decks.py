"""Deck lists from files."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.games.cabt.observation import DECK_SIZE

MAX_FILE_BYTES = 1 << 16
SUFFIXES = (".csv", ".json", ".txt")  # A folder's other files are no decks.
_SEPARATORS = re.compile(r"""[\s,;"'\[\]]+""")
# A spreadsheet may write 721 as 721.0, or as 7.21E+02.
_CARD_ID = re.compile(r"\d{1,9}(\.0?0?)?|\d\.\d+[Ee]\+?0?\d", re.ASCII)
_COMMENT = re.compile(r"(^|\s)(#|//).*")


def read_deck(path: str | Path) -> list[int]:
    """Return the card ids in a file: one on each line, separated by commas, or as a JSON list."""
    cards: list[int] = []
    for number, line in enumerate(_text_of(Path(path)).splitlines(), 1):
        if not (cards or re.search(r"\d", line)):
            continue  # This is a heading.
        for word in filter(None, _SEPARATORS.split(_COMMENT.sub("", line))):
            if not (_CARD_ID.fullmatch(word) and float(word).is_integer()):
                raise InvalidInputError(
                    f"{path}, line {number}: {quoted(word)} is not a card id, "
                    "and a deck file holds nothing else"
                )
            cards.append(int(float(word)))
    if len(cards) != DECK_SIZE:
        raise InvalidInputError(f"{path}: it has {len(cards)} card ids, and a deck has {DECK_SIZE}")
    return cards


def deck_files(paths: Iterable[str | Path]) -> list[Path]:
    """Return `paths` with each folder replaced by the decks in it, in the order of their names."""
    files = []
    for path in map(Path, paths):
        found = sorted(filter(_is_deck, path.iterdir())) if path.is_dir() else [path]
        if not found:
            raise InvalidInputError(f"{path}: no file in this folder ends in {', '.join(SUFFIXES)}")
        files += found
    return files


def _is_deck(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInputError(
            f"{path}: over {MAX_FILE_BYTES} bytes, which is too long for a deck"
        )
    return data.decode(json.detect_encoding(data), "replace")  # UTF-8 or UTF-16, with any BOM
