"""Othello on bitboards, with pgx's rules, actions and input. Cell `i` is bit `i`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Bools
from leafpool_search.compiled_game import (
    CompiledRules,
    Rng,
    State,
    count_bits,
    lowest_bit,
    randrange,
)
from leafpool_search.games import boards

COLUMNS, ROWS = "abcdefgh", range(1, 9)
ACTIONS = [*boards.cell_names(COLUMNS, ROWS), "pass"]
PASS = 64
ONE: Any = np.int64(1)  # Uncompiled, Python's own `1 << 63` would not fit a bitboard.

# For each line through a cell: the distance to its next cell, and the cells that can lie between
# two others on it. Keeping to those stops a run of discs from wrapping around the board's edge.
LINES = (
    (1, 0x7E7E7E7E7E7E7E7E),
    (7, 0x007E7E7E7E7E7E00),
    (8, 0x00FFFFFFFFFFFF00),
    (9, 0x007E7E7E7E7E7E00),
)
ENDINGS = ("full_board", "no_discs", "two_passes")
PLAYING, FULL_BOARD, NO_DISCS, TWO_PASSES = range(-1, 3)


def _runs(starts: int, discs: int, step: int) -> tuple[int, int]:
    """Return the unbroken runs of `discs` that follow any of `starts`, and those that precede."""
    # A shift to the right copies the sign bit, which must not pass for discs.
    after, before = discs & starts << step, discs & starts >> step & ~(-ONE << 64 - step)
    for _ in range(5):
        after |= discs & after << step
        before |= discs & before >> step
    return after, before


def _placements(own: int, other: int) -> int:
    """Return the empty cells where a disc would flip some of `other`."""
    ends = 0
    for step, inner in LINES:
        after, before = _runs(own, other & inner, step)
        ends |= after << step | before >> step
    return ends & ~(own | other)


def _flips(own: int, other: int, disc: int) -> int:
    flips = 0
    for step, inner in LINES:
        after, before = _runs(disc, other & inner, step)
        flips |= after if own & after << step else 0
        flips |= before if own & before >> step else 0
    return flips


def setup(state: State) -> None:
    state.own = sum(1 << ACTIONS.index(cell) for cell in ("e4", "d5"))
    state.other = sum(1 << ACTIONS.index(cell) for cell in ("d4", "e5"))
    state.placements = _placements(state.own, state.other)


def mover(state: State) -> int:
    return int(state.mover)


def legal_actions(state: State, legal: Bools) -> None:
    for cell in range(64):
        legal[cell] = state.placements >> cell & 1
    legal[PASS] = state.placements == 0


def play(state: State, action: int) -> None:
    own, other = state.own, state.other
    if action != PASS:
        flips = _flips(own, other, ONE << action)
        own, other = own | flips | ONE << action, other ^ flips
    state.own, state.other, state.placements = other, own, _placements(other, own)
    state.passes = state.passes + 1 if action == PASS else 0
    state.mover = 1 - state.mover


def ending(state: State) -> int:
    if ~(state.own | state.other) == 0:
        return FULL_BOARD
    if state.own == 0:
        return NO_DISCS
    return TWO_PASSES if state.passes == 2 else PLAYING


def payoff(state: State) -> float | None:
    if ending(state) == PLAYING:
        return None
    lead = count_bits(state.own) - count_bits(state.other)
    return float(np.sign(-lead if state.mover else lead))


def _spread(bits: int) -> int:
    """Move each of the low 32 bits to twice its index."""
    bits &= 0xFFFFFFFF
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | bits << 2) & 0x3333333333333333
    return (bits | bits << 1) & 0x5555555555555555


def encode(state: State, words: NDArray[np.int64]) -> None:
    for half in range(2):
        words[half] = _spread(state.own >> 32 * half) | _spread(state.other >> 32 * half) << 1


def playout_action(state: State, rng: Rng) -> int:
    cells = state.placements
    if cells == 0:
        return PASS
    for _ in range(randrange(rng, count_bits(cells))):
        cells &= cells - 1
    return lowest_bit(cells)


def why_illegal(state: State, action: int) -> str:
    if action == PASS:
        return "a player who can place a disc may not pass"
    is_taken = (state.own | state.other) >> action & 1
    return f"{ACTIONS[action]} {'is occupied' if is_taken else 'flips no disc'}"


def diagram(state: State) -> str:
    black, white = (state.other, state.own) if state.mover else (state.own, state.other)
    cells = np.arange(64)
    colours = (black >> cells & 1) * boards.BLACK + (white >> cells & 1) * boards.WHITE
    return boards.draw(colours, COLUMNS, ROWS)


OTHELLO = CompiledRules(
    name="othello",
    state={
        "own": np.int64,  # the mover's discs
        "other": np.int64,
        "placements": np.int64,  # where the mover may place a disc
        "mover": np.int8,
        "passes": np.int8,  # in a row
    },
    actions=ACTIONS,
    input_shape=(8, 8, 2),
    channels_last=True,
    encoding="words",
    setup=setup,
    mover=mover,
    legal_actions=legal_actions,
    play=play,
    payoff=payoff,
    encode=encode,
    playout_action=playout_action,
    endings=ENDINGS,
    ending=ending,
    why_illegal=why_illegal,
    diagram=diagram,
    players=boards.PLAYERS,
    # The other four symmetries of a square would swap the colours of the first four discs.
    symmetries=[boards.turned(2), boards.turned(0, True), boards.turned(2, True)],
)
