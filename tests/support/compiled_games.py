"""Small compiled games: one with chance and a hidden card, and ones with faults."""

import dataclasses

import numpy as np

from leafpool_search.compiled_game import CHANCE, CompiledRules, randrange

GOAL = 9


def race_payoff(state):
    return None if state.total < GOAL else 2 * (state.turn % 2) - 1


def race_legal(state, legal):
    legal[:] = True


def race_play(state, action):
    state.total += action + 1
    state.turn += 1


def race_encode(state, planes):
    planes[state.total] = 1


# Each player adds 1, 2 or 3, and whoever reaches the goal wins. The first player wins by adding 1.
RACE = CompiledRules(
    name="compiled_race",
    state={"total": np.int8, "turn": np.int8, "marks": (np.int8, 4), "guard": np.int64},
    actions=["1", "2", "3"],
    input_shape=(GOAL,),
    mover=lambda state: state.turn % 2,
    payoff=race_payoff,
    legal_actions=race_legal,
    play=race_play,
    encode=race_encode,
)


def mark(state, place):
    state.marks[place] = 1


def trapped_play(state, action):
    """From a start other than 0, the second move writes past the end of `marks`."""
    race_play(state, action)
    if state.guard:
        mark(state, state.turn + 2)


def read_trap(state, text):
    state.guard = int(text)


TRAPPED = dataclasses.replace(RACE, name="trapped", play=trapped_play, read_start=read_trap)


def endless_play(state, action):
    """From a start other than 0, the second move never ends."""
    race_play(state, action)
    while state.guard and state.turn == 2:
        state.marks[0] += 1


ENDLESS = dataclasses.replace(TRAPPED, name="endless", play=endless_play)
MISTYPED = dataclasses.replace(RACE, name="mistyped", mover=lambda state: state.totl)
NAMED_HEX = dataclasses.replace(RACE, name="hex")


def guess_legal(state, legal):
    legal[: 3 if state.turn == 0 else 2] = True


def guess_play(state, move):
    if state.turn == 0:
        state.card = move
    state.right = (move == 1) == (state.card == 2)
    state.turn += 1


def guess_determinize(state, rng):
    drawn = randrange(rng, 8)
    state.card = min(2, drawn)


# Chance draws a hidden card, the high one three times in four, and the first player guesses.
GUESS = CompiledRules(
    name="guess",
    state={"card": np.int8, "turn": np.int8, "right": np.bool_},
    actions=["low", "high"],
    outcomes=["2", "3", "K"],
    input_shape=(1,),
    encoding="bools",
    mover=lambda state: CHANCE if state.turn == 0 else 0,
    payoff=lambda state: None if state.turn < 2 else 2.0 * state.right - 1,
    legal_actions=guess_legal,
    weight=lambda state, card: 6 if card == 2 else 1,
    play=guess_play,
    encode=lambda state, planes: None,
    determinize=guess_determinize,
)
