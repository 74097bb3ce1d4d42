"""The JSON of a request's `start`."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from leafpool_search.errors import InvalidInputError
from leafpool_search.games.cabt.engine import DECK_SIZE, Cards, Hidden, Json

MAX_LENGTH = 1 << 18
DECK_FIELDS = ("your_full_deck", "opponent_prior_deck")


class Start(NamedTuple):
    observation: Json
    deck_lists: list[list[int]]  # the mover's, then the opponent's
    hidden: Hidden | None  # the truth, for the fixed-hidden search


def read_start(text: str, known: Cards) -> Start:
    """Parse `start`, and check the card ids that go to the engine, except the observation's."""
    if len(text) > MAX_LENGTH:
        raise InvalidInputError(f"start: over the limit of {MAX_LENGTH} characters")
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        fields = None
    if not (isinstance(fields, dict) and isinstance(fields.get("observation"), dict)):
        raise InvalidInputError(
            f"start: must be a JSON object with observation, {' and '.join(DECK_FIELDS)}"
        )
    deck_lists = [_cards(fields, field, known) for field in DECK_FIELDS]
    for field, deck_list in zip(DECK_FIELDS, deck_lists, strict=True):
        if len(deck_list) != DECK_SIZE or known.basic_pokemon.isdisjoint(deck_list):
            raise InvalidInputError(f"start: {field} needs {DECK_SIZE} cards and a Basic Pokémon")
    hidden = None
    if isinstance(given := fields.get("hidden"), dict):
        hidden = Hidden(*(_cards(given, field, known) for field in Hidden._fields))
    return Start(fields["observation"], deck_lists, hidden)


def _cards(fields: Mapping[str, Any], field: str, known: Cards) -> list[int]:
    cards = fields.get(field)
    if not (isinstance(cards, list) and all(type(card) is int for card in cards)):
        raise InvalidInputError(f"start: {field} must be a list of card ids")
    if unknown := set(cards) - known.ids:
        raise InvalidInputError(f"start: {field} has {min(unknown)}, which is no card's id")
    return cards
