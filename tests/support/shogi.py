"""Positions and tools for the shogi tests."""

import functools
import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from rsshogi.core import Board

from leafpool_search import InvalidInputError, load_game
from leafpool_search.core.views import STAY, STEP

SHOGI = load_game("shogi")
INITIAL = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
FULL_SET = "P" * 18 + "LNSG" * 4 + "BR" * 2

_OUTSIDE_DATA = Path(__file__).parents[3] / "shared" / "data"
_TURN_SQUARES = str.maketrans("123456789abcdefghi", "987654321ihgfedcba")


def outside_cases(file, key):
    """Parameters from a data set beside the checkout, or one skip where it is absent."""
    path = _OUTSIDE_DATA / file
    if not path.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"{file} is absent"))]
    return json.loads(path.read_text())[key]


def turned(sfen):
    """The same position with the colours exchanged."""
    board, side, hands, number = sfen.split()
    board = "".join(reversed(re.findall(r"\+?.", board))).swapcase()
    return f"{board} {'w' if side == 'b' else 'b'} {hands.swapcase()} {number}"


def for_side(side, sfen, moves=""):
    """A position and its moves as they are for side 0, and with the colours exchanged for 1."""
    if side == 0:
        return sfen, moves.split()
    return turned(sfen), [m if m == "win" else m.translate(_TURN_SQUARES) for m in moves.split()]


def oracle_moves(board):
    return sorted(move.to_usi() for move in board.legal_moves())


@functools.cache
def random_games(positions=20_000):
    """Games that rsshogi plays at random, each as its moves and the SFEN before each move."""
    rng, games = random.Random(1), []
    while positions > 0:
        board, moves, sfens = Board(), [], []
        while len(moves) < 250 and (legal := oracle_moves(board)):
            sfens.append(board.to_sfen())
            moves.append(rng.choice(legal))
            board.apply_usi(moves[-1])
        games.append((moves, sfens))
        positions -= len(moves)
    return games


def scattered_sfen(rng):
    """Two kings and part of a set, thrown on the board and into the hands. It may be illegal."""
    pieces = rng.sample(FULL_SET, rng.randrange(len(FULL_SET)))
    pieces = [rng.choice((piece, piece.lower())) for piece in pieces]
    held = rng.randrange(min(len(pieces), 8) + 1)
    cells = ["1"] * 81
    for square, piece in zip(rng.sample(range(81), 40), ["K", "k", *pieces[held:]], strict=False):
        promotes = piece not in "KkGg" and rng.random() < (0.8 if piece in "Pp" else 0.3)
        cells[square] = "+" * promotes + piece
    ranks = "/".join("".join(cells[start : start + 9]) for start in range(0, 81, 9))
    board = re.sub("1+", lambda run: str(len(run[0])), ranks)
    return f"{board} {rng.choice('bw')} {''.join(pieces[:held]) or '-'} 1"


@functools.cache
def scattered_sfens(count=3000):
    """Legal ones, which have far more pins, double checks and mates than random games do."""
    rng, sfens = random.Random(2), []
    while len(sfens) < count:
        try:
            sfens.append(SHOGI.notation(SHOGI.position(scattered_sfen(rng))))
        except InvalidInputError:
            continue
    return sfens


def ints(*values):
    return np.array(values, np.int32)


def steps(parents, actions, children):
    records = np.zeros(np.size(parents), STEP)
    records["parent"], records["action"], records["child"] = parents, actions, children
    return records


def rooted_states(position, slots):
    """A store of `slots` states with `position` in slot 0."""
    states = SHOGI.new_states()
    states.reserve(slots)
    states.load(ints(0), [position])
    return states


def walk(position, moves):
    """The observation that a search makes after stepping along `moves` from the root."""
    states = rooted_states(position, len(moves) + 1)
    (row,), legal, _ = states.step(steps(0, STAY, 0))
    for slot, move in enumerate(moves):
        actions = legal[: row["action_count"]]
        action = actions[states.action_names(np.full_like(actions, slot), actions).index(move)]
        (row,), legal, _ = states.step(steps(slot, action, slot + 1))
    return row
