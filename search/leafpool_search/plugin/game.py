"""A plug-in's `Rules` as a `Game`."""

import abc
from collections.abc import Sequence
from typing import Any

from leafpool_search.core.game import CHANCE, Game, Position, States
from leafpool_search.evaluation.layout import InputLayout, InputTensor, Packing
from leafpool_search.plugin.audit import registration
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
        self.default_settings = traits.default_settings
        tensors = (InputTensor(shape, Packing.FLOAT32) for shape in traits.input_shapes)
        self.layout = InputLayout(tuple(tensors))

    @abc.abstractmethod
    def _summarize(self, script: Script) -> Summary: ...

    def _parse(self, start: str, moves: Sequence[str]) -> Position:
        summary = self._summarize(Script(start, tuple(moves)))
        return Position(self, summary, summary.mover, summary.outcome)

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
        self.rules = rules
        if check:
            registration.check_rules(rules)

    def _summarize(self, script: Script) -> Summary:
        return summarize(self.rules, script)

    def new_states(self) -> States:
        return PluginStates(self, self.rules)


def _summary(position: Position) -> Summary:
    summary: Summary = position.state
    return summary
