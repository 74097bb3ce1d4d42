"""Small plug-ins with no fault. Tests derive faulty ones from them."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from leafpool_search.plugin import CHANCE, Action, Rules

LINES = [
    *np.arange(9).reshape(3, 3).tolist(),
    *np.arange(9).reshape(3, 3).T.tolist(),
    [0, 4, 8],
    [2, 4, 6],
]


def on_cells(change):
    """Return the symmetry that applies `change` to the last two axes, which are the board's."""
    return lambda planes, logits: (change(planes), change(logits.reshape(3, 3)).ravel())


def turned(quarters, mirrored):
    def change(cells):
        return np.rot90(cells[..., ::-1] if mirrored else cells, quarters, (-2, -1))

    return on_cells(change)


@dataclass
class Board:
    cells: list = field(default_factory=lambda: [None] * 9)
    player: int = 0


class TicTacToe(Rules):
    name = "tic_tac_toe"
    input_shapes = ((2, 3, 3),)
    logit_count = 9
    symmetries = tuple(itertools.starmap(turned, itertools.product(range(4), (0, 1))))[1:]
    lines = LINES

    def initial_state(self, start):
        return Board()

    def payoff(self, state):
        for a, b, c in self.lines:
            if state.cells[a] == state.cells[b] == state.cells[c] is not None:
                return -1.0 if state.cells[a] else 1.0
        return None if None in state.cells else 0.0

    def mover(self, state):
        return state.player

    def actions(self, state):
        return [Action(str(cell), cell) for cell in range(9) if state.cells[cell] is None]

    def play(self, state, action):
        cells = list(state.cells)
        cells[action.logit] = state.player
        return Board(cells, 1 - state.player)

    def encode(self, state):
        sides = (state.player, 1 - state.player)
        return [np.reshape([[cell == side for cell in state.cells] for side in sides], (2, 3, 3))]


@dataclass
class Table:
    cards: list  # one for each player, once they are dealt
    bets: tuple = ()


class HighCard(Rules):
    """Each player is dealt one of six cards, of three ranks and two suits, and then bets or
    checks. The higher rank wins the stake."""

    name = "high_card"
    input_shapes = ((6,), (3,))
    logit_count = 2
    hidden_information = chance = True
    symmetries = (lambda card, bets, logits: (card[np.arange(6) ^ 1], bets, logits),)

    def initial_state(self, start):
        return Table([])

    def payoff(self, state):
        if len(state.bets) < 2:
            return None
        return np.sign(state.cards[0] // 2 - state.cards[1] // 2) * (1 + sum(state.bets)) / 3

    def mover(self, state):
        return CHANCE if len(state.cards) < 2 else len(state.bets)

    def actions(self, state):
        if len(state.cards) < 2:
            return [Action(str(card), card) for card in range(6) if card not in state.cards]
        return [Action("check", 0), Action("bet", 1)]

    def play(self, state, action):
        if len(state.cards) < 2:
            return Table([*state.cards, action.logit])
        return Table(list(state.cards), (*state.bets, action.logit))

    def encode(self, state):
        seen = 1 + state.bets[0] if state.bets else 0
        return [np.eye(6)[state.cards[len(state.bets)]], np.eye(3)[seen]]

    def determinize(self, state, rng):
        cards, mover = list(state.cards), len(state.bets)
        cards[1 - mover] = rng.choice([card for card in range(6) if card != cards[mover]])
        return Table(cards, state.bets)
