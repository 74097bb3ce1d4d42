"""The engine's library in this process, and what it tells of the cards."""

import functools
import json
import shutil
import tempfile
from typing import Any, NamedTuple

from leafpool_search.errors import GameError
from leafpool_search.games.cabt import native

POKEMON = 0  # This is a card's type. Some Trainer cards are marked basic too.


@functools.cache
def open_library(path: str) -> Any:
    """Load and initialize a copy of the library.

    A second `GameInitialize` aborts the process, and Kaggle's wrapper makes one when it is
    imported, before or after this. A copy of the file is a library of its own.
    """
    try:
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                return native.load_library(shutil.copy(path, folder))
        except OSError:  # A container may let no temporary file run. This also names the cause.
            return native.load_library(path)
    except (OSError, AttributeError) as error:
        raise GameError(f"cannot use {path} as the CABT engine: {error}") from None


class CardIds(NamedTuple):
    all: frozenset[int]
    basic_pokemon: frozenset[int]


def read_card_ids(library: Any) -> CardIds:
    cards = json.loads(library.AllCard())
    basic = (card for card in cards if card["basic"] and card["cardType"] == POKEMON)
    return CardIds(*(frozenset(card["cardId"] for card in each) for each in (cards, basic)))
