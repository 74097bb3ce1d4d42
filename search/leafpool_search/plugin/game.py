"""A plug-in's `Rules` as a `Game`."""

import abc
import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from leafpool_search.core.game import CHANCE, Game, Position, States
from leafpool_search.errors import InvalidInputError
from leafpool_search.evaluation.layout import InputLayout, InputTensor, Packing
from leafpool_search.plugin.audit import registration
from leafpool_search.plugin.audit.replayable import is_replayable
from leafpool_search.plugin.checks import overrides
from leafpool_search.plugin.live_store import (
    Answer,
    Command,
    LiveStore,
    NewGame,
    Observed,
    first_observation,
)
from leafpool_search.plugin.notated_game import NOT_REPLAYABLE
from leafpool_search.plugin.replay import Script
from leafpool_search.plugin.rules import Rules
from leafpool_search.plugin.states import PluginStates
from leafpool_search.plugin.summary import Summary, Traits, summarize, traits_of


class ScriptedGame(Game):
    """A position's state is its `Summary`, so only `position` and `States` run the rules."""

    def __init__(self, traits: Traits) -> None:
        self.name, self.players = traits.name, traits.players
        self.hidden_information, self.chance = traits.hidden_information, traits.chance
        self.logit_count, self.max_legal_actions = traits.logit_count, traits.max_legal_actions
        self.search_bytes, self.symmetries = traits.search_bytes, traits.symmetries
        self.default_settings, self.has_history = traits.default_settings, traits.has_history
        tensors = (InputTensor(shape, Packing.FLOAT32) for shape in traits.input_shapes)
        self.layout = InputLayout(tuple(tensors))
        self.live_numbers = itertools.count()  # Each live game takes the next of these.

    @abc.abstractmethod
    def _summarize(self, script: Script, afresh: bool = False) -> Summary:
        """With `afresh`, no state that an earlier call has kept is used."""

    @abc.abstractmethod
    def advance_live(self, commands: Mapping[int, Command]) -> dict[int, Answer]:
        """Begin the live games of these numbers, or play a move in them."""

    @abc.abstractmethod
    def end_live(self, numbers: Collection[int]) -> None:
        """Free these live games, including any that have failed or were lost."""

    @abc.abstractmethod
    def first_observation(self, new: NewGame) -> Observed:
        """Begin a live game and end it, where a bad `start` can harm no other."""

    def position_of(self, summary: Summary) -> Position:
        return Position(self, summary, summary.mover, summary.outcome)

    def _parse(self, start: str, moves: Sequence[str]) -> Position:
        summary = self._summarize(Script(start, tuple(moves)))
        if summary.outcome and moves and self.chance and not self.is_live:
            self._require_same_end(summary)
        return self.position_of(summary)

    def _require_same_end(self, summary: Summary) -> None:
        """Catch rules whose own randomness did not show when they were loaded."""
        try:
            again = self._summarize(summary.script, afresh=True)
        except InvalidInputError:
            again = None
        # A diagram is left out, since by default it may hold an object's address.
        if again is None or again._replace(diagram=summary.diagram) != summary:
            raise InvalidInputError(NOT_REPLAYABLE.format(self.name))

    def legal_actions(self, position: Position) -> list[str]:
        return list(_summary(position).actions)

    def chance_outcomes(self, position: Position) -> dict[str, float]:
        if position.mover != CHANCE:
            return {}
        summary = _summary(position)
        return dict(zip(summary.actions, summary.probabilities, strict=True))

    def payoff(self, position: Position) -> float | None:
        return _summary(position).payoff

    def notation(self, position: Position) -> str:
        return _summary(position).notation

    def diagram(self, position: Position) -> str:
        return _summary(position).diagram


class PluginGame(ScriptedGame):
    """Runs the rules in this process, where a debugger can follow them.

    Unless `check` is false it first plays a few games, and refuses rules that change a state.
    """

    def __init__(self, rules: Rules[Any], *, check: bool = True) -> None:
        super().__init__(traits_of(rules))
        self.rules, self._live = rules, LiveStore(rules)
        if check:
            registration.check_rules(rules)
        self.is_live = not is_replayable(rules) if check else overrides(rules, "new_game")

    def _summarize(self, script: Script, afresh: bool = False) -> Summary:
        return summarize(self.rules, script)

    def advance_live(self, commands: Mapping[int, Command]) -> dict[int, Answer]:
        return self._live.advance(commands)

    def end_live(self, numbers: Collection[int]) -> None:
        self._live.end(numbers)

    def first_observation(self, new: NewGame) -> Observed:
        return first_observation(self.rules, new)

    def new_states(self) -> States:
        return PluginStates(self, self.rules)


def _summary(position: Position) -> Summary:
    summary: Summary = position.state
    return summary
