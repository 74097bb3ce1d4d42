"""A plug-in's live games by number. Calls take and give plain values, to suit a worker."""

import logging
import math
import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from leafpool_search.core.game import CHANCE
from leafpool_search.errors import GameError, LeafpoolError
from leafpool_search.plugin import checks
from leafpool_search.plugin.live import LiveGame
from leafpool_search.plugin.notated_game import NotatedGame
from leafpool_search.plugin.replay import Script
from leafpool_search.plugin.rules import Rules
from leafpool_search.plugin.summary import Summary, summarize

MAX_OBSERVATION_LENGTH = 1 << 20

_log = logging.getLogger(__name__)


class LostGameError(GameError):
    """A live game has ended with its worker, through no fault of its own."""

    def __init__(self, message: str = "the game was lost when its worker ended") -> None:
        super().__init__(message)


class NewGame(NamedTuple):
    """How a live game begins."""

    start: str
    seed: int
    reveal: tuple[bool, bool] = (False, False)  # Each player's observations may hold the truth.


class Observed(NamedTuple):
    """A live game as its mover sees it."""

    summary: Summary  # Its script's `start` is the observation.
    lead: float  # This is the first player's, or NaN if the game does not say.


Command: TypeAlias = NewGame | str  # The text is a move.
Answer: TypeAlias = Observed | LeafpoolError


class LiveStore:
    """`attend` is told each game's number before the rules work on it."""

    def __init__(
        self, rules: Rules[Any], attend: Callable[[int], None] = lambda number: None
    ) -> None:
        self._rules, self._attend = rules, attend
        self._games: dict[int, tuple[LiveGame, NewGame]] = {}

    def advance(self, commands: Mapping[int, Command]) -> dict[int, Answer]:
        """Begin these games or play a move in them. One that fails must still be ended."""
        answers: dict[int, Answer] = {}
        for number, command in commands.items():
            self._attend(number)
            try:
                answers[number] = self._advance(number, command)
            except Exception as error:
                answers[number] = checks.blame(self._rules, error)
        return answers

    def end(self, numbers: Iterable[int]) -> None:
        for number in self._games.keys() & numbers:
            self._attend(number)
            try:
                self._games.pop(number)[0].close()
            except Exception:  # The game is over, so no one is told.
                _log.exception("the game %s failed to close a live game", self._rules.name)

    def _advance(self, number: int, command: Command) -> Observed:
        if isinstance(command, NewGame):
            self._games[number] = self._new_game(command), command
        elif number in self._games:
            self._games[number][0].play(command)
        else:
            raise LostGameError
        game, (_, _, reveal) = self._games[number]
        summary = self._summary(game.observation(all(reveal)))
        if summary.outcome is None and reveal[summary.mover] and not all(reveal):
            summary = self._summary(game.observation(True))
        lead = game.lead()
        return Observed(summary, math.nan if lead is None else checks.unit("lead", lead))

    def _new_game(self, new: NewGame) -> LiveGame:
        rules, rng = self._rules, random.Random(new.seed)
        if not checks.overrides(rules, "new_game"):
            return NotatedGame(rules, new.start, rng)
        if not isinstance(game := rules.new_game(new.start, rng), LiveGame):
            raise TypeError(f"new_game gave a {type(game).__name__}, and not a LiveGame")
        return game

    def _summary(self, observation: object) -> Summary:
        if not (isinstance(observation, str) and len(observation) <= MAX_OBSERVATION_LENGTH):
            raise ValueError(f"an observation is text of up to {MAX_OBSERVATION_LENGTH} characters")
        summary = summarize(self._rules, Script(observation, ()))
        if summary.mover == CHANCE:
            raise ValueError("chance is to move in an observation, but a live game plays for it")
        return summary


def first_observation(rules: Rules[Any], new: NewGame) -> Observed:
    """Begin a game and end it at once, or raise its failure."""
    store = LiveStore(rules)
    answer = store.advance({0: new})[0]
    store.end([0])
    if isinstance(answer, LeafpoolError):
        raise answer
    return answer
