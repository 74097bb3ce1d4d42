"""The referee of a game that has no compiled one. It reads the position after each move."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import INT, Ints, Records
from leafpool_search.core.game import CHANCE, Position, States
from leafpool_search.core.referee import DRAW, GOES_ON, STATUS, Opening, Referee
from leafpool_search.core.views import STAY
from leafpool_search.errors import LeafpoolError

After: TypeAlias = Opening | LeafpoolError


class PositionReferee(Referee):
    """It gives each move and each rule a code when it first meets them."""

    def __init__(self, states: States) -> None:
        self._states, self._game = states, states.game
        self.move_names: list[str] = []
        self.rule_names: list[str] = [""]
        self._games: dict[int, Opening] = {}  # Each root has its game so far.

    def begin_games(self, roots: Ints, openings: Sequence[Opening]) -> None:
        self._games.update(zip(roots.tolist(), openings, strict=True))

    def end_games(self, roots: Ints) -> None:
        for root in roots.tolist():
            del self._games[root]

    def move_codes(self, slots: Ints, actions: Ints) -> Ints:
        return np.array(list(map(self.code_of, self._states.action_names(slots, actions))), INT)

    def play(self, roots: Ints, codes: Ints) -> Records:
        statuses, playable, failures = np.zeros(len(roots), STATUS), {}, {}
        names = [None if code == STAY else self.move_names[code] for code in codes.tolist()]
        afters = self._advance(dict(zip(roots.tolist(), names, strict=True)))
        for place, (root, after) in enumerate(afters.items()):
            if isinstance(after, LeafpoolError):
                failures[root] = after
            else:
                position, is_new = after.position, after is not self._games[root]
                if is_new and position.outcome is None and position.mover != CHANCE:
                    playable[root] = position
                self._games[root], statuses[place] = after, self._status(position)
        self._states.release(list(playable))
        self._states.load(np.array(list(playable), INT), list(playable.values()))
        self._states.failures.update(failures)
        return statuses

    def chance_codes(self, roots: Ints, fractions: NDArray[np.float64]) -> Ints:
        codes = []
        for root, fraction in zip(roots.tolist(), fractions.tolist(), strict=True):
            odds = self._game.chance_outcomes(self._games[root].position)
            sums = list(itertools.accumulate(odds.values()))
            place = bisect.bisect(sums, fraction * sums[-1], hi=len(sums) - 1)
            codes.append(self.code_of(list(odds)[place]))
        return np.array(codes, INT)

    def code_of(self, name: str) -> int:
        if name not in self._codes:
            self._codes[name] = len(self.move_names)
            self.move_names.append(name)
        return self._codes[name]

    def _advance(self, moves: Mapping[int, str | None]) -> dict[int, After]:
        """Return each root's game after its move, if it has one, in the same order."""
        afters: dict[int, After] = {}
        for root, move in moves.items():
            afters[root] = start, played, _ = self._games[root]
            if move is not None:
                played = [*played, move]
                try:
                    afters[root] = Opening(start, played, self._game.position(start, played))
                except LeafpoolError as error:
                    afters[root] = error
        return afters

    def _status(self, position: Position) -> tuple[float, int, int, int, bool]:
        if position.outcome is None:
            return 0.0, GOES_ON, position.mover, DRAW, self._game.shortcut(position) is not None
        winner, rule = position.outcome
        if rule not in self.rule_names[1:]:
            self.rule_names.append(rule)
        value, number = self._game.payoff(position) or 0.0, self.rule_names.index(rule, 1)
        return value, number, position.mover, DRAW if winner is None else winner, False
