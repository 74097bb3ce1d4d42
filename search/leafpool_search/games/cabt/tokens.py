"""What the mover sees, as tokens. They are the network's inputs and the key of a node.

Nothing in them depends on a card's serial number, the order of a pile, or what a prize is.
"""

import collections
from collections.abc import Sequence
from typing import cast

import numpy as np

from leafpool_search.compiled import Floats
from leafpool_search.games.cabt.belief import ATTACHMENTS
from leafpool_search.games.cabt.engine import Json
from leafpool_search.games.cabt.options import (
    ACTIVE,
    BENCH,
    MAX_ACTIONS,
    OPPONENTS,
    Meaning,
    place_of,
)
from leafpool_search.plugin import Action

MAX_STATE_TOKENS = 160
STATE_FIELDS = ("kind", "card", "place", "amount")
# These are the first option's meaning, with 1 added to its type, the cards of the next two options,
# and the number of options.
ACTION_FIELDS = (*Meaning._fields, "second_card", "third_card", "options")
SHAPES = ((MAX_STATE_TOKENS, len(STATE_FIELDS)), (MAX_ACTIONS, len(ACTION_FIELDS)))

# Each of these fields of an observation is a kind of token, with its value as the amount.
_OF_SELECT = ("minCount", "maxCount", "remainDamageCounter", "remainEnergyCost")
_OF_TURN = (
    *("turn", "turnActionCount", "supporterPlayed"),
    *("stadiumPlayed", "energyAttached", "retreated"),
)
_OF_PLAYER = (
    *("deckCount", "handCount", "benchMax"),
    *("poisoned", "burned", "asleep", "paralyzed", "confused"),
)
_OF_POKEMON = ("hp", "maxHp", "appearThisTurn")
# Each of these, like an attachment, has a token for each card, with its copies as the amount.
_PILES = ("effect", "contextCard", "stadium", "looking", "hand", "deck", "discard")
_OTHERS = ("type", "context", "wentFirst", "prizes", "faceDown")

KINDS = (*_OTHERS, *_OF_SELECT, *_OF_TURN, *_OF_PLAYER, *_OF_POKEMON, *ATTACHMENTS, *_PILES)
_KINDS = {name: number for number, name in enumerate(KINDS, 1)}  # 0 is padding


def state_tokens(observation: Json) -> Floats:
    """Return an array `[tokens, STATE_FIELDS]`, with the least important tokens last."""
    select, current = observation["select"], observation["current"]
    mover = current["yourIndex"]
    sides = (0, current["players"][mover]), (OPPONENTS, current["players"][1 - mover])
    out: list[int] = []
    out += _KINDS["type"], 0, select["type"], 1, _KINDS["context"], 0, select["context"], 1
    out += _KINDS["wentFirst"], 0, 0, current["firstPlayer"] == mover
    _add_fields(out, select, _OF_SELECT, 0, 0)
    _add_fields(out, current, _OF_TURN, 0, 0)
    for kind in ("effect", "contextCard"):
        _add_cards(out, kind, [select[kind]] if select[kind] else None, 0)
    for kind in ("stadium", "looking"):
        _add_cards(out, kind, current[kind], 0)
    _add_cards(out, "hand", sides[0][1]["hand"], 0)
    for side, player in sides:
        out += _KINDS["prizes"], 0, side, len(player["prize"])
        _add_fields(out, player, _OF_PLAYER, 0, side)
        for area, zone in ((ACTIVE, "active"), (BENCH, "bench")):
            for index, pokemon in enumerate(player[zone]):
                _add_pokemon(out, pokemon, place_of(area, index, bool(side)))
    _add_cards(out, "deck", select["deck"], 0)
    for side, player in sides:
        _add_cards(out, "discard", player["discard"], side)
    return np.array(out, np.float32).reshape(-1, len(STATE_FIELDS))


def padded(tokens: Floats, actions: Sequence[Action]) -> tuple[Floats, Floats]:
    """Return the network's inputs. Row i of the second describes the action with logit i."""
    state, by_logit = (np.zeros(shape, np.float32) for shape in SHAPES)
    state[: len(tokens)] = tokens[:MAX_STATE_TOKENS]
    by_logit[: len(actions)] = list(map(_action_token, actions))
    return state, by_logit


def _action_token(action: Action) -> tuple[int, ...]:
    if not (meanings := cast("tuple[Meaning, ...]", action.key)):
        return (0,) * len(ACTION_FIELDS)
    (kind, *rest), *others = meanings
    cards = [other.card for other in others] + [0, 0]
    return kind + 1, *rest, *cards[:2], len(meanings)


def _add_pokemon(out: list[int], pokemon: Json | None, place: int) -> None:
    if pokemon is None:
        out += _KINDS["faceDown"], 0, place, 1
        return
    _add_fields(out, pokemon, _OF_POKEMON, pokemon["id"], place)
    for kind in ATTACHMENTS:
        _add_cards(out, kind, pokemon[kind], place)


def _add_fields(out: list[int], source: Json, kinds: Sequence[str], card: int, place: int) -> None:
    for kind in kinds:
        if amount := source[kind]:
            out += _KINDS[kind], card, place, amount


def _add_cards(out: list[int], kind: str, cards: Sequence[Json | None] | None, place: int) -> None:
    if cards:
        copies: dict[int, int] = collections.defaultdict(int)
        for card in cards:
            copies[card["id"] if card else 0] += 1
        for card_id in sorted(copies):
            out += _KINDS[kind], card_id, place, copies[card_id]
