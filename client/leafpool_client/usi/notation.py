"""Positions, scores and messages as USI writes them."""

import math
from collections.abc import Sequence

INITIAL = "lnsgkgsnl/1r5b1/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
DECLARE = "win"  # the entering-king declaration, as a move

# dlshogi's scale: a score of x centipawns wins with probability sigmoid(x * this).
LOGIT_PER_CENTIPAWN = 0.0013226
MAX_VALUE = 0.9999  # which keeps a score finite, and far below what GUIs read as mate


def is_position(text: str) -> bool:
    """Whether `text` is an SFEN or a `position` command, and not just moves."""
    return "/" in text or "startpos" in text


def read_position(text: str) -> tuple[str, list[str]]:
    """The `start` and `moves` of an SFEN, or of a `position` command with or without that word."""
    words = text.split()
    cut = words.index("moves") if "moves" in words else len(words)
    start = " ".join(words[:cut]).removeprefix("position ").removeprefix("sfen ")
    return "" if start == "startpos" else start, words[cut + 1 :]


def write_position(start: str, moves: Sequence[str]) -> str:
    """The `position` command. `start` is a bare SFEN, or empty."""
    command = f"position sfen {start}" if start else "position startpos"
    return f"{command} moves {' '.join(moves)}" if moves else command


def centipawns(value: float) -> int:
    """The score for a value from -1 to 1."""
    return round(2 * math.atanh(max(-MAX_VALUE, min(value, MAX_VALUE))) / LOGIT_PER_CENTIPAWN)


def value_of(score: int) -> float:
    """The value for a score in centipawns."""
    return math.tanh(score * LOGIT_PER_CENTIPAWN / 2)


def info_string(text: str) -> str:
    """A message for the GUI's user, on one line."""
    return f"info string {' '.join(text.split())}"
