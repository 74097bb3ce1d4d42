"""A decision's options as actions, known by what they do: an index differs between worlds."""

import functools
import itertools
import math
import random
import struct
from collections.abc import Sequence
from typing import NamedTuple

from leafpool_search.games.cabt.observation import (
    ACTIVE,
    BENCH,
    DECK,
    DISCARD,
    HAND,
    LOOKING,
    STADIUM,
    Card,
    Observation,
    Option,
    Pokemon,
)
from leafpool_search.plugin import Action, Key

MAX_ACTIONS = 128
NO_OPTION = "none"  # the name of the action that selects nothing
NO_OPTION_TYPE = -1
PLAY = 7  # the type of option that names a card in the hand by its index alone
OPPONENTS = 16  # added to an area or a place that is not the mover's
_ZONES = {HAND: "hand", DISCARD: "discard", ACTIVE: "active", BENCH: "bench"}


class Meaning(NamedTuple):
    """What an option does. A field that does not apply, or that the mover cannot see, is 0."""

    type: int
    area: int = 0  # where the card is
    card: int = 0
    place: int = 0  # the board spot of the Pokémon that is, holds or gets the card
    pokemon: int = 0  # that Pokémon's card
    attack: int = 0
    number: int = 0


_MEANING = struct.Struct(f"<{len(Meaning._fields)}i")


def meanings_of(key: Key | None) -> list[Meaning]:
    """Return what the options of the action with this key do."""
    assert isinstance(key, bytes)
    return list(map(Meaning._make, _MEANING.iter_unpack(key)))


def place_of(area: int, index: int, opponents: bool) -> int:
    """Return the number of a board spot: 1 for the Active Spot, and from 2 for the Bench."""
    return (1 if area == ACTIVE else 2 + index) + OPPONENTS * opponents


def actions(observation: Observation) -> tuple[Action, ...]:
    """Return the legal actions, with their options' meanings as `key` and indices as `data`."""
    select = observation.select
    meanings = tuple([_meaning(observation, option) for option in select.option])
    return _actions(meanings, select.min_count, select.max_count)


def is_forced(listed: Sequence[Action]) -> bool:
    """Return whether all of these actions do the same, as taking any face-down prize does."""
    return listed[0].key == listed[-1].key and len({action.key for action in listed}) == 1


def indices_of(name: str) -> list[int]:
    """Return the indices of the options that the action of this name selects."""
    return [] if name == NO_OPTION else list(map(int, name.split(",")))


@functools.lru_cache(maxsize=1024)
def _actions(meanings: tuple[Meaning, ...], fewest: int, most: int) -> tuple[Action, ...]:
    if fewest == most == 1 and len(meanings) <= MAX_ACTIONS:  # Five decisions in six are such.
        return tuple(map(_single, range(len(meanings)), meanings))
    return tuple(
        _action(logit, indices, tuple(sorted([meanings[index] for index in indices])))
        for logit, indices in enumerate(_selections(meanings, fewest, most))
    )


@functools.lru_cache(maxsize=4096)
def _single(index: int, meaning: Meaning) -> Action:
    return _action(index, (index,), (meaning,))


def _action(logit: int, indices: tuple[int, ...], meanings: tuple[Meaning, ...]) -> Action:
    # Bytes keep their hash, and a search looks each key up many times.
    key = b"".join([_MEANING.pack(*meaning) for meaning in meanings])
    name = ",".join(map(str, indices)) or NO_OPTION
    return Action(name, logit, key, meanings[0].type if meanings else NO_OPTION_TYPE, data=indices)


def _selections(meanings: Sequence[Meaning], fewest: int, most: int) -> list[tuple[int, ...]]:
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


def _meaning(observation: Observation, option: Option) -> Meaning:
    kind, number = option.type, option.number or option.count or option.special_condition_type
    if (index := option.index) is None:
        return _interned(kind, 0, option.card_id, 0, 0, option.attack_id, number)
    mover = observation.current.your_index
    area = HAND if kind == PLAY else option.area or 0
    owner = mover if option.player_index is None else option.player_index
    card = _card(observation, owner, area, index)
    place, pokemon = 0, None
    if area in (ACTIVE, BENCH):
        place, pokemon = place_of(area, index, owner != mover), card
        if isinstance(pokemon, Pokemon) and option.energy_index is not None:
            card = pokemon.energy_cards[option.energy_index]
        if isinstance(pokemon, Pokemon) and option.tool_index is not None:
            card = pokemon.tools[option.tool_index]
    elif option.in_play_area is not None:
        place = place_of(option.in_play_area, option.in_play_index, False)
        pokemon = _card(observation, mover, option.in_play_area, option.in_play_index)
    area += OPPONENTS * (owner != mover)
    return _interned(
        kind, area, card.id if card else 0, place, pokemon.id if pokemon else 0, 0, number
    )


# Looking a meaning up is quicker than making one, and the same object is quicker to compare.
_interned = functools.lru_cache(maxsize=4096)(Meaning)


def _card(observation: Observation, owner: int, area: int, index: int) -> Card | None:
    """Return the card at `index` in an area, or None if the mover cannot see it."""
    current = observation.current
    if area in _ZONES:
        pile = getattr(current.players[owner], _ZONES[area])
    else:
        deck = observation.select.deck
        pile = {DECK: deck, STADIUM: current.stadium, LOOKING: current.looking}.get(area)
    return pile[index] if pile else None
