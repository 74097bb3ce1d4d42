"""Go with area scoring, with pgx's rules, actions and input.

The board is one flat array with a frame of `EDGE` around it, and a point is an index into that.
The stones of a chain form a ring through `links`, and `chains` names one of them as its head.
The head counts the chain's pseudo-liberties: an empty point counts once for each stone beside it.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Bools
from leafpool_search.compiled_game import CompiledRules, Rng, State, randrange
from leafpool_search.games import boards
from leafpool_search.games.boards import BLACK, EMPTY, WHITE

KOMI = 7.5
EDGE = 4  # It shares no bit with a colour.
PLANES = 17
BLACK_BITS = 0x5555  # of a point's history
PLAYOUT_STRIDE = 31  # It shares no factor with a board's size, so it visits every point.
COLUMNS = "ABCDEFGHJKLMNOPQRST"  # GTP has no column I.
ENDINGS = ("superko", "two_passes", "longest_game")
PLAYING, SUPERKO, TWO_PASSES, LONGEST_GAME = range(-1, 3)
ZOBRIST = np.random.default_rng(0).integers(2**63, size=(WHITE + 1, 21 * 21))


def _size(state: State) -> int:
    """Return the side of the board. An array's shape is a constant in compiled code."""
    return int(math.sqrt(len(state.board))) - 2


def _point(state: State, action: int) -> int:
    size = _size(state)
    return (action // size + 1) * (size + 2) + action % size + 1


def _neighbours(state: State, point: int) -> tuple[int, int, int, int]:
    width = _size(state) + 2
    return point - width, point - 1, point + 1, point + width


def _beside(state: State, point: int) -> int:
    """Return the contents of the neighbours as a set of bits, such as `1 << EMPTY`."""
    found = 0
    for neighbour in _neighbours(state, point):
        found |= 1 << state.board[neighbour]
    return found


def _is_last_liberty(state: State, point: int, stone: int) -> bool:
    chain, contacts = state.chains[stone], 0
    for neighbour in _neighbours(state, point):
        contacts += state.chains[neighbour] == chain
    return bool(state.liberties[chain] == contacts)


def _may_play(state: State, point: int) -> bool:
    if state.board[point] != EMPTY or point == state.ko:
        return False
    if _beside(state, point) & 1 << EMPTY:
        return True
    # The stone must join a chain that has another liberty, or capture one that has none.
    for stone in _neighbours(state, point):
        is_own = state.board[stone] == BLACK + mover(state)
        if state.board[stone] != EDGE and is_own != _is_last_liberty(state, point, stone):
            return True
    return False


def _merge(state: State, old: int, new: int) -> None:
    """Make the chain whose head is `old` a part of the one whose head is `new`."""
    stone = old
    while state.chains[stone] == old:
        state.chains[stone], stone = new, state.links[stone]
    state.links[old], state.links[new] = state.links[new], state.links[old]
    state.liberties[new] += state.liberties[old]


def _capture(state: State, stone: int) -> int:
    """Remove the chain of `stone`, and return its size."""
    count = 0
    while state.board[stone] != EMPTY:
        state.hash ^= ZOBRIST[state.board[stone], stone]
        state.board[stone], state.chains[stone] = EMPTY, 0
        for neighbour in _neighbours(state, stone):
            state.liberties[state.chains[neighbour]] += 1
        stone, count = state.links[stone], count + 1
    return count


def _place(state: State, point: int, own: int, other: int) -> None:
    """Add a stone of the colour `own`, capture what it surrounds, and note a ko."""
    is_enclosed = _beside(state, point) & (1 << EMPTY | 1 << own) == 0
    state.hash ^= ZOBRIST[own, point]
    state.board[point], state.chains[point], state.links[point] = own, point, point
    state.liberties[point] = captured = last_captured = 0
    for neighbour in _neighbours(state, point):
        state.liberties[point] += state.board[neighbour] == EMPTY
        state.liberties[state.chains[neighbour]] -= 1
    for neighbour in _neighbours(state, point):
        chain = state.chains[neighbour]
        if state.board[neighbour] == own and chain != state.chains[point]:
            _merge(state, state.chains[point], chain)
        elif state.board[neighbour] == other and state.liberties[chain] == 0:
            captured, last_captured = captured + _capture(state, neighbour), neighbour
    state.ko = last_captured if is_enclosed and captured == 1 else 0


def _is_repetition(state: State) -> bool:
    for move in range(state.moves):  # noqa: SIM110 (Numba compiles no generator expression)
        if state.hashes[move] == state.hash:
            return True
    return False


def _black_lead(state: State) -> int:
    """Count the area of a finished game, whose `links` are free to hold the colours in reach."""
    reach, is_spreading = state.links, True
    for point in range(len(reach)):
        reach[point] = state.board[point]
    while is_spreading:
        is_spreading = False
        for point in range(len(reach)):
            if state.board[point] == EMPTY:
                for neighbour in _neighbours(state, point):
                    is_spreading |= reach[neighbour] & ~reach[point] & (BLACK | WHITE) != 0
                    reach[point] |= reach[neighbour] & (BLACK | WHITE)
    lead = 0
    for colours in reach:
        lead += int(colours == BLACK) - int(colours == WHITE)
    return lead


def setup(state: State) -> None:
    size = _size(state)
    state.board[:] = np.pad(np.full((size, size), EMPTY), 1, constant_values=EDGE).ravel()


def mover(state: State) -> int:
    return int(state.moves & 1)


def legal_actions(state: State, legal: Bools) -> None:
    size = _size(state)
    for row in range(size):
        for column in range(size):
            legal[row * size + column] = _may_play(state, (row + 1) * (size + 2) + column + 1)
    legal[-1] = True


def play(state: State, action: int) -> None:
    if action == _size(state) ** 2:
        state.passes, state.ko = state.passes + 1, 0
    else:
        point = _point(state, action)
        # A position can recur only where a stone was captured, and such a stone leaves its link.
        may_recur = state.links[point] != 0
        _place(state, point, BLACK + mover(state), WHITE - mover(state))
        state.passes, state.is_repetition = 0, may_recur and _is_repetition(state)
    for point in range(len(state.board)):
        state.history[point] = state.history[point] << 2 & 0xFFFF | state.board[point]
    state.hashes[state.moves] = state.hash
    state.moves += 1
    if ending(state) != PLAYING:
        state.black_wins = mover(state) == 0 if state.is_repetition else _black_lead(state) > KOMI


def ending(state: State) -> int:
    if state.is_repetition:
        return SUPERKO
    if state.passes == 2:
        return TWO_PASSES
    return LONGEST_GAME if state.moves == len(state.hashes) else PLAYING


def payoff(state: State) -> float | None:
    if ending(state) == PLAYING:
        return None
    return 1.0 if state.black_wins else -1.0


def encode(state: State, words: NDArray[np.int64]) -> None:
    """Give each point 17 bits: its history, and then whether White moves."""
    for action in range(_size(state) ** 2):
        bits = state.history[_point(state, action)]
        if mover(state) == 1:  # The mover's stones come first.
            bits = (bits & BLACK_BITS) << 1 | bits >> 1 & BLACK_BITS | 1 << PLANES - 1
        word, offset = action * PLANES >> 6, action * PLANES & 63
        words[word] |= bits << offset
        if offset + PLANES > 64:
            words[word + 1] |= bits >> 64 - offset


def _is_eye(state: State, point: int) -> bool:
    """Return whether only the mover's stones are beside `point`, and none is in atari."""
    if _beside(state, point) & (1 << EMPTY | 1 << WHITE - mover(state)):
        return False
    for stone in _neighbours(state, point):
        if state.board[stone] != EDGE and _is_last_liberty(state, point, stone):
            return False
    return True


def playout_action(state: State, rng: Rng) -> int:
    """Return a move that fills none of the mover's eyes, and pass only when there is none."""
    points = _size(state) ** 2
    action = randrange(rng, points)
    for _ in range(points):
        if _may_play(state, _point(state, action)) and not _is_eye(state, _point(state, action)):
            return action
        action = (action + PLAYOUT_STRIDE) % points
    return points


def why_illegal(state: State, action: int) -> str:
    point = _point(state, action)
    name = _action_names(_size(state))[action]
    if state.board[point] != EMPTY:
        return f"{name} is occupied"
    return f"{name} retakes a ko at once" if point == state.ko else f"{name} is suicide"


def diagram(state: State) -> str:
    size = _size(state)
    return boards.draw(state.board[state.board != EDGE], COLUMNS[:size], range(size, 0, -1))


def _action_names(size: int) -> list[str]:
    return [*boards.cell_names(COLUMNS[:size], range(size, 0, -1)), "pass"]


def _rules(size: int) -> CompiledRules:
    framed, longest = (size + 2) ** 2, 2 * size * size
    _, *images = itertools.product(range(4), (False, True))
    return CompiledRules(
        name=f"go_{size}x{size}",
        state={
            "board": (np.int8, framed),
            "chains": (np.int16, framed),  # 0 where there is no stone
            "links": (np.int16, framed),
            "liberties": (np.int16, framed),
            "history": (np.uint16, framed),  # the last eight colours, the newest in the low bits
            "hashes": (np.int64, longest),  # after each move
            "hash": np.int64,
            "ko": np.int16,  # the point where the mover may not play, or 0
            "moves": np.int16,
            "passes": np.int8,  # in a row
            "is_repetition": np.bool_,
            "black_wins": np.bool_,
        },
        actions=_action_names(size),
        input_shape=(size, size, PLANES),
        channels_last=True,
        encoding="words",
        draw_after=longest,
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
        symmetries=[boards.turned(*image) for image in images],
    )


GO_9X9, GO_19X19 = _rules(9), _rules(19)
