"""The engine's library in this process, and what it tells of the cards."""

import functools
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from typing import Any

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
        # Linux reports a library for another processor as missing.
        hint = ". The file exists, so it may be for another system" if os.path.isfile(path) else ""
        raise GameError(f"cannot use {path} as the CABT engine: {error}{hint}") from None


class Catalog:
    """The cards that an engine knows."""

    def __init__(self, library: Any) -> None:
        cards = {card["cardId"]: card for card in json.loads(library.AllCard())}
        self._pokemon = {id_: card for id_, card in cards.items() if card["cardType"] == POKEMON}
        self.ids = frozenset(cards)
        self.basic_pokemon = frozenset(id_ for id_, card in self._pokemon.items() if card["basic"])

    def growth(self, cards: Iterable[int]) -> dict[int, int]:
        """Return the hit points that each of these Pokémon can gain by evolving into another."""
        pokemon = [self._pokemon[card] for card in self._pokemon.keys() & cards]
        evolved = {p["evolvesFrom"]: p["hp"] for p in sorted(pokemon, key=lambda p: p["hp"])}
        return {p["cardId"]: max(0, evolved.get(p["name"], 0) - p["hp"]) for p in pokemon}
