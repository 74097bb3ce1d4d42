"""What self-play needs of a game: to play real moves in the roots of a forest, many at once."""

import abc
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import INT, Ints, Records, Words, record
from leafpool_search.core.game import Position

GOES_ON = 0  # This stands in place of a rule.
DRAW = -1  # This stands in place of a winner.
STATUS = record(
    value=np.float32,  # The first player gets this from a finished game.
    rule=np.int32,  # The game has ended by this one of the referee's `rule_names`.
    mover=np.int8,  # It may be `CHANCE`.
    winner=np.int8,
    has_shortcut=np.bool_,  # `Game.shortcut` gives the next move.
)
# This records which attempt at a random opening a root has reached, and the moves played in it.
OPENED = record(attempt=np.int32, moves=np.int32)


class Opening(NamedTuple):
    """Where a game begins."""

    start: str
    moves: Sequence[str]
    position: Position


class Referee(abc.ABC):
    """Plays moves by their codes. A code is an index into `move_names` in any position.

    The `States` of a compiled game also implement this, so that its self-play needs no Python per
    move. A root that a call fails for goes into their `failures`.
    """

    move_names: Sequence[str] | NDArray[np.object_]
    rule_names: Sequence[str]

    def begin_games(self, roots: Ints, openings: Sequence[Opening]) -> None:  # noqa: B027
        """Take note of new games, each of whose roots holds its opening. This is optional."""

    def end_games(self, roots: Ints) -> None:  # noqa: B027 (it is optional)
        """Forget these games."""

    @abc.abstractmethod
    def move_codes(self, slots: Ints, actions: Ints) -> Ints:
        """Return the code of each action, which is legal in the state of its slot."""

    @abc.abstractmethod
    def play(self, roots: Ints, codes: Ints) -> Records:
        """Replace each root by the state after a legal move, or `STAY`. Return their `STATUS`."""

    def play_openings(self, roots: Ints, streams: Words, lengths: Ints) -> tuple[Records, Ints]:
        """Play random openings. Return how far each root has got, as `OPENED`, and all the codes.

        Root i tries an opening of `lengths[i, a]` moves for each attempt a, until one leaves the
        game going. Random number `j * attempts + a` of `streams[i]` picks move j from the legal
        ones. If every attempt ends the game, the root stays as it is and reports `attempts`.

        This only saves calls of `play`, so a referee may stop early. It must stop at a chance node.
        """
        return np.zeros(len(roots), OPENED), np.zeros(0, INT)

    def chance_codes(self, roots: Ints, fractions: NDArray[np.float64]) -> Ints:
        """Return the outcome of chance at each fraction, from 0 to 1, of its total probability."""
        raise NotImplementedError("a game with chance implements this")

    def code_of(self, name: str) -> int:
        return self._codes[name]

    @functools.cached_property
    def _codes(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.move_names)}
