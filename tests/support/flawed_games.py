"""Plug-ins with one fault each, and sound ones with habits that could be taken for a fault."""

import copy
import functools
import itertools
import os
import random
import threading
import time
from pathlib import Path

import numpy as np

from leafpool_search import InvalidInputError
from leafpool_search.plugin import CHANCE, Action, Rules, StepRefusedError
from support.faulty_games import FAULTS
from support.sound_games import LINES, Board, HighCard, Table, TicTacToe, on_cells


def marks(state):
    return 9 - state.cells.count(None)


# These change a state.


class PlaysInPlace(TicTacToe):
    def play(self, state, action):
        state.cells[action.logit], state.player = state.player, 1 - state.player
        return state


class CopiesShallowly(TicTacToe):
    def play(self, state, action):
        return PlaysInPlace.play(self, copy.copy(state), action)


class SharesItsStart(CopiesShallowly):
    def __init__(self):
        self.start = Board()

    def initial_state(self, start):
        return self.start


class PlaysTheFifthMoveInPlace(TicTacToe):
    def play(self, state, action):
        return (PlaysInPlace if marks(state) == 4 else TicTacToe).play(self, state, action)


class EncodeFlipsTheBoard(TicTacToe):
    def encode(self, state):
        if state.player:
            state.cells[:] = [cell if cell is None else 1 - cell for cell in state.cells]
        return super().encode(Board(state.cells))


class ProgressLeavesAMark(TicTacToe):
    """It tries a move, and forgets to take it back."""

    def progress(self, state):
        if marks(state) == 2:
            state.cells[state.cells.index(None)] = 0
        return 0.0


class DiagramFillsTheBlanks(TicTacToe):
    def diagram(self, state):
        state.cells[:] = [cell or 0 for cell in state.cells]
        return str(state.cells)


class DeterminizesInPlace(HighCard):
    def determinize(self, state, rng):
        state.cards[:] = super().determinize(state, rng).cards
        return state


class DrawsFromASharedDeck(TicTacToe):
    """The next cell of a hidden pile is marked, whatever the action."""

    chance, symmetries = True, ()

    def initial_state(self, start):
        state = Board()
        state.pile = list(range(9)) * 1000
        return state

    def play(self, state, action):
        after = super().play(state, Action("", state.pile.pop()))
        after.pile = state.pile
        return after


# These break the interface.


class Raises(TicTacToe):
    def encode(self, state):
        if marks(state) == 3:
            np.zeros(8).reshape(3, 3)  # The fault is on this line.
        return super().encode(state)


def answering(method, answer):
    """Return a game whose `method` gives `answer` once the board has three marks."""

    def faulty(self, state):
        return answer if marks(state) == 3 else getattr(TicTacToe, method)(self, state)

    return type("Answering", (TicTacToe,), {method: faulty})


class ShufflesItsActions(TicTacToe):
    def actions(self, state):
        return random.sample(actions := super().actions(state), len(actions))


class AddsNoise(TicTacToe):
    def encode(self, state):
        return [super().encode(state)[0] + random.choice((0, 0.5))]


class StartsAtRandom(TicTacToe):
    def initial_state(self, start):
        return self.play(Board(), Action("", random.randrange(9)))


class Slips(TicTacToe):
    """The mark lands on any free cell."""

    def play(self, state, action):
        return super().play(state, random.choice(self.actions(state)))


class CountsItsGames(TicTacToe):
    """The rules count their games, and each pays less than the last."""

    def __init__(self):
        self.starts = itertools.count()

    def initial_state(self, start):
        state = Board()
        state.number = next(self.starts)
        return state

    def play(self, state, action):
        after = super().play(state, action)
        after.number = state.number
        return after

    def payoff(self, state):
        payoff = super().payoff(state)
        return payoff and payoff / (1 + state.number)


class HidesTheMover(TicTacToe):
    """Either player may pass, and the planes are the first player's and the second's."""

    logit_count, symmetries = 10, ()

    def actions(self, state):
        return [*super().actions(state), Action("pass", 9)]

    def play(self, state, action):
        if action.name == "pass":
            return Board(state.cells, 1 - state.player)
        return super().play(state, action)

    def encode(self, state):
        return super().encode(Board(state.cells))


class ShiftsItsRows(TicTacToe):
    symmetries = (*TicTacToe.symmetries, on_cells(lambda cells: np.roll(cells, 1, -2)))


class MirrorsOnlyItsInput(TicTacToe):
    symmetries = (lambda planes, logits: (planes[..., ::-1], logits),)


class HasOneDiagonal(TicTacToe):
    lines, symmetries = LINES[:-1], (on_cells(lambda cells: cells[..., ::-1]),)


class KeepsACornerClosed(TicTacToe):
    symmetries = HasOneDiagonal.symmetries

    def actions(self, state):
        return super().actions(state)[marks(state) == 0 :]


class ReversesItsRanks(HighCard):
    symmetries = (lambda card, bets, logits: (card[::-1], bets, logits),)


# These leak a hidden card.


def opponents_card(state):
    return state.cards[1 - len(state.bets)]


class EncodesBothCards(HighCard):
    def encode(self, state):
        return [np.eye(6)[state.cards].sum(0), super().encode(state)[1]]


class KeysByBothCards(HighCard):
    def information_set(self, state):
        return (*state.cards, state.bets)


class BetsOnlyAgainstLowCards(HighCard):
    def actions(self, state):
        is_barred = len(state.cards) == 2 and opponents_card(state) > 3
        return super().actions(state)[: 1 if is_barred else None]


class KeepsTheTrueWorld(HighCard):
    def determinize(self, state, rng):
        return state


class KeepsTheSuit(HighCard):
    def determinize(self, state, rng):
        while opponents_card(world := super().determinize(state, rng)) % 2 != (
            opponents_card(state) % 2
        ):
            pass
        return world


class DealsWithItsOwnGenerator(HighCard):
    def determinize(self, state, rng):
        return super().determinize(state, random)


class DealsBothCardsAgain(HighCard):
    def information_set(self, state):
        return state.cards[len(state.bets)], state.bets

    def determinize(self, state, rng):
        return Table(rng.sample(range(6), 2), state.bets)


# These are sound.


class Caches(TicTacToe):
    """A state keeps its actions, its children and a count of its uses, and a buffer is reused."""

    buffer = np.zeros((2, 3, 3), np.float32)

    def actions(self, state):
        state.uses = getattr(state, "uses", 0) + 1
        return vars(state).setdefault("actions", super().actions(state))

    def play(self, state, action):
        children = vars(state).setdefault("children", {})
        return children.setdefault(action.name, super().play(state, action))

    def encode(self, state):
        [self.buffer[:]] = super().encode(state)
        return [self.buffer]

    def diagram(self, state):
        return str(sorted(vars(state)))


class Opaque(Board):
    def __eq__(self, other):
        raise TypeError("states cannot be compared")

    __hash__ = None


class HasOpaqueStates(TicTacToe):
    def play(self, state, action):
        after = Opaque(**vars(super().play(state, action)))
        after.lock = threading.Lock()  # It cannot be pickled or copied.
        return after


class SlipsByChance(Slips):
    chance = True


class KeepsAGeneratorInItsStates(TicTacToe):
    chance = True

    def initial_state(self, start):
        state = Board()
        state.rng = random.Random(0)
        return state

    def play(self, state, action):
        after = super().play(state, state.rng.choice(self.actions(state)))
        after.rng = state.rng
        return after


class Handles(Rules):
    """States are numbers, which only the simulator can read, and only until they are released."""

    name, input_shapes, logit_count = "handles", TicTacToe.input_shapes, 9

    def __init__(self, simulator=None):
        self.simulator = simulator or TicTacToe()
        self.chance, self.held, self.numbers = self.simulator.chance, {}, itertools.count()
        self.misuses = 0

    def initial_state(self, start):
        return self._hold(Board())

    def play(self, state, action):
        return self._hold(self.simulator.play(self._board(state), action))

    def release(self, state):
        self._board(state)
        del self.held[state]

    def _ask(self, method, state):
        return getattr(self.simulator, method)(self._board(state))

    payoff, mover, actions, encode = map(
        functools.partial(functools.partialmethod, _ask), ("payoff", "mover", "actions", "encode")
    )

    def _board(self, state):
        self.misuses += state not in self.held
        return self.held[state]

    def _hold(self, board):
        self.held[number := next(self.numbers)] = board
        return number


class RefusesTheCentre(TicTacToe):
    chance = True

    def play(self, state, action):
        if action.name == "4":
            raise StepRefusedError
        return super().play(state, action)


class NeverEnds(Rules):
    name, input_shapes, logit_count = "endless", ((1,),), 1

    def initial_state(self, start):
        return 0

    def payoff(self, state):
        return None

    def mover(self, state):
        return state % 2

    def actions(self, state):
        return [Action("wait")]

    def play(self, state, action):
        return state + 1

    def encode(self, state):
        return [[0]]


class NeverStopsRolling(NeverEnds):
    chance = True

    def mover(self, state):
        return CHANCE


class StartsFromAnObservation(HighCard):
    """The start has only the mover's card, so only a world can be played on."""

    symmetries = ()

    def initial_state(self, start):
        return Table([2, None])

    def play(self, state, action):
        if None in state.cards:
            raise InvalidInputError("moves: send the observation that follows instead")
        return super().play(state, action)


class PassesFromTheMoversSide(HidesTheMover):
    encode = TicTacToe.encode


class NeedsAStart(TicTacToe):
    def initial_state(self, start):
        if start != "empty":
            raise InvalidInputError("start: must be 'empty'")
        return Board()


class IsSlow(NeverEnds):
    calls = 0

    def mover(self, state):
        self.calls += 1
        time.sleep(0.05)
        return 0


class CrashesInTheThirdMove(TicTacToe):
    def __init__(self, fault="crash"):
        self.fault = fault

    def play(self, state, action):
        if marks(state) == 2:
            FAULTS[self.fault]()
        return super().play(state, action)


class LogsItsStarts(TicTacToe):
    """Each process that plays from the default start leaves a file in a folder."""

    def __init__(self, folder):
        self.folder = folder

    def initial_state(self, start):
        if start == "crash":
            FAULTS["crash"]()
        if not start:
            Path(self.folder, str(os.getpid())).touch()
        return Board()
