"""The CABT adapter on the toy engine of `cabt_simulator`, and battles to take positions from."""

import base64
import copy
import itertools
import json
import zlib
from unittest import mock

from leafpool_search.games.cabt import Cabt, native
from leafpool_search.games.cabt.engine import Hidden
from support import cabt_simulator
from support.cabt_simulator import DECK, DECK_SIZE, MAIN, PRIZES, Simulator, apply, observe

_NUMBERS = itertools.count()  # a path is opened once


class Battle:
    """As `leafpool_search.games.cabt.battle.Battle`. Its blob holds even the true hidden cards."""

    def __init__(self, rng, decks=(DECK, DECK)):
        def player(number):
            cards = [
                {"id": card, "serial": DECK_SIZE * number + serial, "playerIndex": number}
                for serial, card in enumerate(decks[number])
            ]
            active, cards = cards[-1], rng.sample(cards[:-1], DECK_SIZE - 1)
            piles = {"hand": cards[:5], "prize": cards[5:][:PRIZES], "deck": cards[5 + PRIZES :]}
            return {"active": active, "energy": [], "discard": [], **piles}

        self.decks = list(decks)
        self.state = {"mover": 0, "turn": 1, "actions": 0, "attached": False, "result": -1}
        self.state |= {"context": MAIN, "players": [player(0), player(1)]}

    @property
    def observation(self):
        blob = base64.b64encode(zlib.compress(json.dumps(self.state).encode())).decode()
        return copy.deepcopy(observe(self.state, False)) | {"search_begin_input": blob}

    def select(self, indices):
        assert apply(self.state, list(indices)) == 0

    def hidden(self):
        yours, theirs = (self.state["players"][n ^ self.state["mover"]] for n in (0, 1))
        piles = yours["deck"], yours["prize"], theirs["deck"], theirs["prize"], theirs["hand"], []
        return Hidden(*([card["id"] for card in pile] for pile in piles))

    def close(self):
        pass


class StandIn(Cabt):
    def __init__(self, *seconds, **options):
        with mock.patch("ctypes.CDLL", return_value=Simulator().library(native.SIGNATURES)):
            super().__init__(f"stand-in {next(_NUMBERS)}", *seconds, **options)
        self.command[-2:] = cabt_simulator.__file__, native.__file__

    def _new_battle(self, decks, rng):
        return Battle(rng, decks)
