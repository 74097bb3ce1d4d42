"""A real game on the engine, in this process: what a client needs in order to play or to test."""

import collections
import ctypes
import json
import random
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_void_p
from typing import Any

import msgspec

from leafpool_search.errors import InvalidInputError
from leafpool_search.games.cabt.engine import Hidden
from leafpool_search.games.cabt.library import POKEMON
from leafpool_search.games.cabt.native import c_ints
from leafpool_search.games.cabt.observation import DECK_SIZE, Json

ITEM, TOOL, SUPPORTER, STADIUM, BASIC_ENERGY, SPECIAL_ENERGY = range(1, 7)  # types of card
_OTHER_CARDS = {ITEM: 5, TOOL: 1, SUPPORTER: 3, STADIUM: 1, SPECIAL_ENERGY: 1}  # pairs in a deck


class _Started(ctypes.Structure):
    _fields_ = (("battle", c_void_p), ("error_player", c_int), ("error_type", c_int))


class _Data(ctypes.Structure):
    _fields_ = (("json", c_char_p), ("blob", c_void_p), ("length", c_int), ("player", c_int))


_decode_history = msgspec.json.Decoder(list[msgspec.Raw]).decode  # It has every state so far.


class Battle:
    """One real game.

    `library` is from `open_library`. Use all battles from one thread, and `close` each.
    """

    def __init__(self, library: Any, decks: Sequence[Sequence[int]]) -> None:
        if list(map(len, decks)) != [DECK_SIZE, DECK_SIZE]:
            raise InvalidInputError(f"decks: give two of {DECK_SIZE} cards")
        library.BattleStart.restype, library.GetBattleData.restype = _Started, _Data
        library.Select.argtypes = c_void_p, POINTER(c_int), c_int
        library.VisualizeData.restype = c_char_p
        started = library.BattleStart(c_ints([*decks[0], *decks[1]]))
        if not started.battle:
            raise InvalidInputError(
                f"decks: the engine refuses the deck of player {started.error_player} "
                f"with error {started.error_type}"
            )
        self.decks, self._library, self._battle = decks, library, c_void_p(started.battle)
        self.observation = self._observe()

    def select(self, indices: Sequence[int]) -> None:
        if error := self._library.Select(self._battle, c_ints(indices), len(indices)):
            raise InvalidInputError(f"indices: the engine refuses {indices} with error {error}")
        self.observation = self._observe()

    def hidden(self) -> Hidden:
        """Return the true cards of all that the mover cannot see."""
        history = _decode_history(self._library.VisualizeData(self._battle))
        current, you = msgspec.json.decode(history[-1])["current"], self.observation["current"]
        mover = you["yourIndex"]
        yours, theirs = current["players"][mover], current["players"][1 - mover]
        active = theirs["active"] if None in you["players"][1 - mover]["active"] else []
        piles = yours["deck"], yours["prize"], theirs["deck"], theirs["prize"], theirs["hand"]
        return Hidden(*([card["id"] for card in pile] for pile in (*piles, active)))

    def close(self) -> None:
        self._library.BattleFinish(self._battle)

    def _observe(self) -> Json:
        data = self._library.GetBattleData(self._battle)
        blob = ctypes.string_at(data.blob, data.length).decode("ascii")
        return {**msgspec.json.decode(data.json), "search_begin_input": blob}


def start_of(observation: Json, decks: Sequence[Sequence[int]], **fields: Any) -> str:
    """Return a request's `start`, given the deck lists of players 0 and 1, and other fields."""
    mover = observation["current"]["yourIndex"]
    lists = {"your_full_deck": decks[mover], "opponent_prior_deck": decks[1 - mover]}
    return msgspec.json.encode({"observation": observation, **lists, **fields}).decode()


def random_selection(observation: Json, rng: random.Random) -> list[int]:
    select = observation["select"]
    count = rng.randint(select["minCount"], select["maxCount"])
    return rng.sample(range(len(select["option"])), count)


def random_deck(library: Any, rng: random.Random) -> list[int]:
    """Return a legal deck: four Basic Pokémon, their evolutions, some Trainers, and Energy."""
    by_type = collections.defaultdict(list)
    for card in {card["name"]: card for card in json.loads(library.AllCard())}.values():
        if not card["aceSpec"]:
            by_type[card["cardType"]].append(card)
    basics = rng.sample([card for card in by_type[POKEMON] if card["basic"]], 4)
    evolutions = {card["evolvesFrom"]: card for card in by_type[POKEMON]}
    pairs = [evolutions[card["name"]] for card in basics if card["name"] in evolutions]
    pairs += [card for kind, n in _OTHER_CARDS.items() for card in rng.sample(by_type[kind], n)]
    types = {card["energyType"] for card in basics}
    energy = [card for card in by_type[BASIC_ENERGY] if card["energyType"] in types]
    cards = 3 * basics + 2 * pairs
    cards += rng.choices(energy or by_type[BASIC_ENERGY], k=DECK_SIZE - len(cards))
    return [card["cardId"] for card in cards]
