"""The referee of a game that cannot be replayed. A root holds its live game's last observation."""

from collections.abc import Mapping, Sequence

import numpy as np

from leafpool_search.compiled import FLOAT, Floats, Ints, Words
from leafpool_search.core.game import States
from leafpool_search.core.referee import Opening
from leafpool_search.plugin.game import ScriptedGame
from leafpool_search.plugin.live_store import NewGame, Observed
from leafpool_search.selfplay.position_referee import After, PositionReferee


class LiveReferee(PositionReferee):
    """A root needs `set_up` once. Its live game then begins at each `STAY`."""

    def __init__(self, states: States, game: ScriptedGame) -> None:
        super().__init__(states)
        self._host = game
        self._set_ups: dict[int, NewGame] = {}  # This and the next two are by root.
        self._numbers: dict[int, int] = {}
        self._observed: dict[int, Observed] = {}

    def set_up(self, roots: Ints, openings: Sequence[Opening], seeds: Words, reveal: bool) -> None:
        for root, opening, seed in zip(roots.tolist(), openings, seeds.tolist(), strict=True):
            self._set_ups[root] = NewGame(opening.start, seed, (reveal, reveal))

    def begin_games(self, roots: Ints, openings: Sequence[Opening]) -> None:
        self._close(roots)
        super().begin_games(roots, openings)

    def end_games(self, roots: Ints) -> None:
        self._close(roots)
        super().end_games(roots)
        for root in roots.tolist():
            del self._set_ups[root]

    def observations(self, roots: Ints) -> list[str]:
        return [self._observed[root].summary.script.start for root in roots.tolist()]

    def leads(self, roots: Ints) -> Floats:
        return np.array([self._observed[root].lead for root in roots.tolist()], FLOAT)

    def _advance(self, moves: Mapping[int, str | None]) -> dict[int, After]:
        numbers, afters = self._numbers, dict[int, After]()
        numbers |= {root: next(self._host.live_numbers) for root in moves.keys() - numbers.keys()}
        commands = {
            numbers[root]: self._set_ups[root] if move is None else move
            for root, move in moves.items()
        }
        answers = self._host.advance_live(commands) if commands else {}
        for root in moves:
            if isinstance(answer := answers[numbers[root]], Observed):
                self._observed[root] = answer
                observation = answer.summary.script.start
                afters[root] = Opening(observation, (), self._host.position_of(answer.summary))
            else:
                afters[root] = answer
        return afters

    def _close(self, roots: Ints) -> None:
        begun = self._numbers.keys() & roots.tolist()
        self._host.end_live([self._numbers.pop(root) for root in begun])
        for root in begun:
            self._observed.pop(root, None)
