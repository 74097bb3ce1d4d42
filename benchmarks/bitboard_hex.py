"""Hex on 11 x 11 cells as a plug-in, written as a user who minds its speed would write it."""

from typing import NamedTuple

import numpy as np

from leafpool_search.plugin import Action, Rules

SIZE = 11
CELLS = SIZE * SIZE
ACTIONS = [Action(f"{chr(97 + cell % SIZE)}{cell // SIZE + 1}", cell) for cell in range(CELLS)]
TOP, LEFT = (1 << SIZE) - 1, sum(1 << SIZE * row for row in range(SIZE))
BOTTOM, RIGHT = TOP << CELLS - SIZE, LEFT << SIZE - 1
EDGES = ((TOP, BOTTOM), (LEFT, RIGHT))  # Each player joins one pair.


class State(NamedTuple):
    stones: tuple[int, int] = (0, 0)
    player: int = 0
    won: bool = False  # The last move has won.


def group_of(stone: int, stones: int) -> int:
    group = 0
    while group != stone:
        group, west, east = stone, stone & ~LEFT, stone & ~RIGHT
        sideways = west >> 1 | west << SIZE - 1 | east << 1 | east >> SIZE - 1
        stone = stones & (stone | stone << SIZE | stone >> SIZE | sideways)
    return group


class Hex(Rules[State]):
    name = "bitboard_hex"
    input_shapes = ((3, SIZE, SIZE),)
    logit_count = CELLS

    def initial_state(self, start: str) -> State:
        return State()

    def payoff(self, state: State) -> float | None:
        return (1.0 if state.player else -1.0) if state.won else None

    def mover(self, state: State) -> int:
        return state.player

    def actions(self, state: State) -> list[Action]:
        taken = f"{state.stones[0] | state.stones[1]:0{CELLS}b}"[::-1]
        return [action for action, bit in zip(ACTIONS, taken, strict=True) if bit == "0"]

    def play(self, state: State, action: Action) -> State:
        player, stone = state.player, 1 << action.logit
        own = state.stones[player] | stone
        group, (near, far) = group_of(stone, own), EDGES[player]
        stones = (state.stones[0], own) if player else (own, state.stones[1])
        return State(stones, 1 - player, bool(group & near and group & far))

    def encode(self, state: State) -> list[np.ndarray]:
        bits = state.stones[0] | state.stones[1] << CELLS | -state.player << 2 * CELLS
        data = np.frombuffer(bits.to_bytes(3 * CELLS // 8 + 1, "little", signed=True), np.uint8)
        return [np.unpackbits(data, count=3 * CELLS, bitorder="little").reshape(3, SIZE, SIZE)]

    def information_set(self, state: State) -> tuple[int, int]:
        return state.stones
