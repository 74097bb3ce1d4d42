"""Plug-ins that go wrong when a position tells them to."""

import ctypes
import os
import random
import sys
import time
from pathlib import Path
from typing import NamedTuple

from leafpool_search.plugin import CHANCE, Action, Rules, StepRefusedError

GOAL = 12
HOARD = []


def _wait_at_gate(folder):
    Path(folder, "reached").touch()
    while not Path(folder, "open").exists():
        time.sleep(0.01)


FAULTS = {
    "crash": lambda: ctypes.string_at(0),
    "exit": lambda: sys.exit(3),
    "hang": lambda: time.sleep(600),
    "seize": lambda: ctypes.PyDLL(None).sleep(600),  # native code that keeps the GIL
    "chat": lambda: print(repr(sys.stdin.read()), flush=True),
    "hoard": lambda: HOARD.extend(bytearray(2**26) for _ in range(64)),
    "raise": lambda: {}["oops"],
    "gate": _wait_at_gate,
}


class State(NamedTuple):
    total: int
    plies: int
    fault: list  # such as ["crash", "play", "2"]: what, in which method, and after how many plies


class Race(Rules):
    """The players add 1, 2 or 3 in turn, and whoever reaches the goal wins."""

    name = "race"
    input_shapes = ((2,),)
    logit_count = 3

    def initial_state(self, start):
        return self._provoke("initial_state", State(0, 0, start.split()))

    def payoff(self, state):
        return None if state.total < GOAL else (1.0 if state.plies % 2 else -1.0)

    def mover(self, state):
        return state.plies % 2

    def actions(self, state):
        return [Action(str(step), step - 1) for step in (1, 2, 3)]

    def play(self, state, action):
        self._provoke("play", state)
        return State(state.total + action.logit + 1, state.plies + 1, state.fault)

    def encode(self, state):
        return [self._provoke("encode", state)[:2]]

    def information_set(self, state):
        return state[:2]

    def diagram(self, state):
        return str(os.getpid())

    def _provoke(self, method, state):
        if state.fault[1:3] == [method, str(state.plies)]:
            FAULTS[state.fault[0]](*state.fault[3:])
        return state


class DiceRace(Race):
    """A hidden handicap comes from the search's seed, and so does a die after the second ply."""

    name = "dice_race"
    hidden_information = chance = True

    def mover(self, state):
        return CHANCE if state.plies == 2 else state.plies % 2

    def determinize(self, state, rng):
        return state._replace(total=state.total + rng.randrange(3))

    def information_set(self, state):
        return state[:2] if state.plies else "root"


class UnseededRace(Race):
    """A step never comes out the same twice."""

    name = "unseeded_race"
    chance = True

    def play(self, state, action):
        after = super().play(state, action)
        return after._replace(total=after.total + random.random() / 100)


class Refusing(Race):
    """Its simulator cannot play a 3 at the root."""

    name = "refusing"
    chance = True

    def play(self, state, action):
        if (state.plies, action.name) == (0, "3"):
            raise StepRefusedError
        return super().play(state, action)


class Impostor(Race):
    name = "shogi"


class DiesAtBirth(Race):
    def __init__(self):
        FAULTS["crash"]()
