"""Small games that cannot be replayed from their moves."""

import json
import os
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leafpool_search import InvalidInputError
from leafpool_search.plugin import Action, LiveGame, Rules

CARDS, TURNS = 4, 6
MOST_POINTS = 3 * TURNS // 2
_UNSEEDED = random.SystemRandom()


class Turn(NamedTuple):
    turn: int = 0
    lead: int = 0
    card: int = 0
    secret: int | None = None
    suit: str = "♠"  # Its characters take several bytes each.
    fault: str = ""  # While this file has a method's name, that removes it and fails in turn 2.

    def fail_once(self, method):
        if self.turn == 2 and os.path.isfile(self.fault) and Path(self.fault).read_text() == method:
            os.remove(self.fault)
            raise RuntimeError("a rare fault")

    def after(self, move):
        points = (move == self.card) + 2 * (move == self.secret)
        lead = self.lead + (-points if self.turn % 2 else points)
        card, secret = _UNSEEDED.choices(range(CARDS), k=2)
        return Turn(self.turn + 1, lead, card, secret, self.suit + "♠", self.fault)


class Guess(Rules[Turn]):
    """Naming the card on show scores 1, and naming the secret one 2. No seed decides either."""

    name = "guess"
    input_shapes, logit_count = ((CARDS + 2,),), CARDS
    hidden_information = chance = True

    def new_game(self, start, rng):
        settings = json.loads(start or "{}")
        if settings.get("crash_at") == 0:
            os._exit(3)
        if unknown := settings.keys() - {"log", "crash_at", "fault"}:
            raise InvalidInputError(f"start: it has {min(unknown)}")
        return LiveGuess(rng, **settings)

    def initial_state(self, start):
        if not start:
            raise InvalidInputError("start: must be an observation")
        return Turn(**json.loads(start))

    def payoff(self, state):
        return float(np.sign(state.lead)) if state.turn == TURNS else None

    def mover(self, state):
        return state.turn % 2

    def actions(self, state):
        return [Action(str(card), card) for card in range(CARDS)]

    def play(self, state, action):
        return state.after(action.logit)

    def encode(self, state):
        lead = -state.lead if state.turn % 2 else state.lead
        return [[*np.eye(CARDS)[state.card], state.turn, lead]]

    def determinize(self, state, rng):
        state.fail_once("determinize")
        return state._replace(secret=rng.randrange(CARDS))

    def reveal(self, state):
        if state.secret is None:
            raise InvalidInputError("start: it lacks the secret")
        return state

    def progress(self, state):
        return max(-1, min(1, state.lead / 4))


class LiveGuess(LiveGame):
    """It logs its life to a file, and has its process end in the move `crash_at`."""

    def __init__(self, rng, log=os.devnull, crash_at=None, fault=""):
        self._state = Turn(card=rng.randrange(CARDS), secret=rng.randrange(CARDS), fault=fault)
        self._log, self._crash_at = log, crash_at
        self._note("open")

    def observation(self, reveal):
        state = self._state if reveal else self._state._replace(secret=None)
        return json.dumps(state._asdict(), ensure_ascii=False)

    def play(self, move):
        self._state.fail_once("play")
        self._state = self._state.after(int(move))
        if self._state.turn == self._crash_at:
            os._exit(3)

    def lead(self):
        return self._state.lead / MOST_POINTS

    def close(self):
        self._note("close")

    def _note(self, event):
        with open(self._log, "a") as file:
            print(event, os.getpid(), file=file)


class Dice(Rules[tuple[int, int]]):
    """Each move adds or takes away a roll that `play` makes itself. It has no notation."""

    name = "dice"
    input_shapes, logit_count = ((2,),), 2
    chance = True

    def initial_state(self, start):
        return (0, 0)

    def payoff(self, state):
        return state[1] / (6 * TURNS) if state[0] == TURNS else None

    def mover(self, state):
        return state[0] % 2

    def actions(self, state):
        return [Action("up", 0), Action("down", 1)]

    def play(self, state, action):
        return state[0] + 1, state[1] + self.roll() * (1 - 2 * action.logit)

    def roll(self):
        return _UNSEEDED.randint(1, 6)

    def encode(self, state):
        return [state]


class DisplayedDice(Dice):
    """Its notation is only for show."""

    name = "displayed_dice"

    def notation(self, state):
        return "{} {}".format(*state)


class NotatedDice(DisplayedDice):
    name = "notated_dice"

    def initial_state(self, start):
        return tuple(map(int, start.split())) or (0, 0)


class LoadedDice(NotatedDice):
    """No few games show another roll than 6."""

    def roll(self):
        return 6 - (random.random() < 1e-12)


class FixedDice(NotatedDice):
    """Its steps always go the same way, though it uses random numbers."""

    def roll(self):
        random.seed(0)
        return random.randint(1, 6)

    def progress(self, state):
        return _UNSEEDED.random()


class DiceFromStart(Dice):
    """Loading can play no game of it, since it needs a start."""

    name = "dice_from_start"

    def initial_state(self, start):
        return (0, int(start))
