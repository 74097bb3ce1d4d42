"""A decision's options as actions, known by what they do: an index differs between worlds."""

import itertools
import math
import random
from typing import NamedTuple

from leafpool_search.games.cabt.engine import Json
from leafpool_search.plugin import Action

MAX_ACTIONS = 128
NO_OPTION = "none"  # the name of the action that selects nothing
NO_OPTION_TYPE = -1

PLAY = 7  # the type of option that names a card in the hand by its index alone
DECK, HAND, DISCARD, ACTIVE, BENCH, PRIZE, STADIUM = range(1, 8)  # the engine's areas
LOOKING = 12
OPPONENTS = 16  # added to an area or a place that is not the mover's
_ZONES = {HAND: "hand", DISCARD: "discard", ACTIVE: "active", BENCH: "bench"}
_ATTACHED = {"energyIndex": "energyCards", "toolIndex": "tools"}


class Meaning(NamedTuple):
    """What an option does. A field that does not apply, or that the mover cannot see, is 0."""

    type: int
    area: int = 0  # where the card is
    card: int = 0
    place: int = 0  # the board spot of the Pokémon that is, holds or gets the card
    pokemon: int = 0  # that Pokémon's card
    attack: int = 0
    number: int = 0


def place_of(area: int, index: int, opponents: bool) -> int:
    """Return the number of a board spot: 1 for the Active Spot, and from 2 for the Bench."""
    return (1 if area == ACTIVE else 2 + index) + OPPONENTS * opponents


def actions(observation: Json) -> list[Action]:
    """Return the legal actions, with their options' meanings as `key` and indices as `data`."""
    select = observation["select"]
    meanings = [_meaning(observation, option) for option in select["option"]]
    listed = []
    for logit, indices in enumerate(_selections(meanings, select["minCount"], select["maxCount"])):
        key = tuple(sorted([meanings[index] for index in indices]))
        name = ",".join(map(str, indices)) or NO_OPTION
        category = key[0].type if key else NO_OPTION_TYPE
        listed.append(Action(name, logit, key, category, data=indices))
    return listed


def indices_of(name: str) -> list[int]:
    """Return the indices of the options that the action of this name selects."""
    return [] if name == NO_OPTION else list(map(int, name.split(",")))


def _selections(meanings: list[Meaning], fewest: int, most: int) -> list[tuple[int, ...]]:
    """Return all selections if they fit, else one of each meaning, else a fixed sample."""
    count = len(meanings)
    sizes = range(fewest, min(most, count) + 1)
    if sum(math.comb(count, size) for size in sizes) <= MAX_ACTIONS:
        return [chosen for size in sizes for chosen in itertools.combinations(range(count), size)]
    selections: list[tuple[int, ...]] = [()]
    rng, by_meaning = random.Random(0), sorted(range(count), key=meanings.__getitem__)
    to_come = count  # a selection is kept only if the options still to come can complete it
    for _, group in itertools.groupby(by_meaning, meanings.__getitem__):
        alike = tuple(group)
        to_come -= len(alike)
        selections = [
            chosen + alike[:copies]
            for chosen in selections
            for copies in range(len(alike) + 1)
            if fewest - to_come <= len(chosen) + copies <= most
        ]
        if len(selections) > MAX_ACTIONS:
            selections = rng.sample(selections, MAX_ACTIONS)
    return [tuple(sorted(chosen)) for chosen in selections]


def _meaning(observation: Json, option: Json) -> Meaning:
    kind = option["type"]
    number = option.get("number") or option.get("count") or option.get("specialConditionType", 0)
    if "index" not in option:
        return Meaning(kind, 0, option.get("cardId", 0), 0, 0, option.get("attackId", 0), number)
    mover = observation["current"]["yourIndex"]
    area, owner = HAND if kind == PLAY else option["area"], option.get("playerIndex", mover)
    card = _card(observation, owner, area, option["index"])
    place, pokemon = 0, None
    if area in (ACTIVE, BENCH):
        place, pokemon = place_of(area, option["index"], owner != mover), card
        for field, pile in _ATTACHED.items():
            if pokemon and field in option:
                card = pokemon[pile][option[field]]
    elif "inPlayArea" in option:
        where = option["inPlayArea"], option["inPlayIndex"]
        place, pokemon = place_of(*where, False), _card(observation, mover, *where)
    area += OPPONENTS * (owner != mover)
    return Meaning(kind, area, _id(card), place, _id(pokemon), 0, number)


def _card(observation: Json, owner: int, area: int, index: int) -> Json | None:
    """Return the card at `index` in an area, or None if the mover cannot see it.

    Prizes count as unseen, although a search's observations show the sampled ones.
    """
    current = observation["current"]
    if area in _ZONES:
        pile = current["players"][owner][_ZONES[area]]
    else:
        deck = observation["select"]["deck"]
        pile = {DECK: deck, STADIUM: current["stadium"], LOOKING: current["looking"]}.get(area)
    return pile[index] if pile else None


def _id(card: Json | None) -> int:
    return card["id"] if card else 0
