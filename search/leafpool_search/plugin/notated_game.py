"""The live game of rules that have randomness of their own, and a notation for their states."""

import random
from typing import Any

from leafpool_search.core.game import CHANCE, MAX_MOVES
from leafpool_search.errors import InvalidInputError
from leafpool_search.plugin import checks
from leafpool_search.plugin.live import LiveGame
from leafpool_search.plugin.replay import action_named
from leafpool_search.plugin.rules import Action, Rules

NOT_REPLAYABLE = (
    "game: the same moves do not always give the same position in {}, so self-play and matches "
    "need its `new_game`, or a `notation` that its `initial_state` reads back"
)


class NotatedGame(LiveGame):
    """It holds the true state, and an observation is that state's `notation`."""

    def __init__(self, rules: Rules[Any], start: str, rng: random.Random) -> None:
        self._rules, self._rng, self._state = rules, rng, rules.initial_state(start)
        try:
            self._let_chance_move()
        except BaseException:
            self.close()
            raise

    def observation(self, reveal: bool) -> str:
        rules = self._rules
        if text := rules.notation(self._state):
            copy = rules.initial_state(text)
            try:
                if rules.notation(copy) == text:
                    return text
            finally:
                rules.release(copy)
        raise InvalidInputError(NOT_REPLAYABLE.format(rules.name))

    def play(self, move: str) -> None:
        self._step(action_named(self._rules, self._state, move, "move"))
        self._let_chance_move()

    def close(self) -> None:
        self._rules.release(self._state)

    def _let_chance_move(self) -> None:
        rules = self._rules
        for _ in range(MAX_MOVES):
            if rules.payoff(self._state) is not None or rules.mover(self._state) != CHANCE:
                return
            self._step(*self._rng.choices(*checks.outcomes(rules, self._state)))
        raise ValueError(f"chance moved {MAX_MOVES} times in a row")

    def _step(self, action: Action) -> None:
        before, self._state = self._state, self._rules.play(self._state, action)
        self._rules.release(before)
