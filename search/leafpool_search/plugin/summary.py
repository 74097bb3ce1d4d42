"""What is known of a plug-in and of its positions, as plain values that hold no state of its."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from leafpool_search.core.game import CHANCE, Outcome
from leafpool_search.core.symmetry import Symmetry, Transform, symmetries_of
from leafpool_search.plugin import checks
from leafpool_search.plugin.replay import Replay, Script, replay
from leafpool_search.plugin.rules import Rules


class Traits(NamedTuple):
    """The attributes of `Rules`."""

    name: str
    players: tuple[str, str]
    input_shapes: tuple[tuple[int, ...], ...]
    logit_count: int
    max_legal_actions: int
    hidden_information: bool
    chance: bool
    search_bytes: int
    symmetries: tuple[Symmetry, ...]
    default_settings: dict[str, Any]
    has_history: bool


class Summary(NamedTuple):
    """All that a `Game` tells of a position."""

    script: Script
    notation: str
    diagram: str
    mover: int = 0
    actions: tuple[str, ...] = ()
    probabilities: tuple[float, ...] = ()  # parallel to `actions`, at a chance node
    payoff: float | None = None
    outcome: Outcome | None = None


def traits_of(rules: Rules[Any]) -> Traits:
    first, second = map(str, rules.players)
    if any(isinstance(shape, int) for shape in rules.input_shapes):
        raise ValueError(f"input_shapes has a shape for each input, as in [{rules.input_shapes}]")
    shapes = tuple(tuple(map(operator.index, shape)) for shape in rules.input_shapes)
    logit_count = operator.index(rules.logit_count)
    if not shapes or min([logit_count, *(size for shape in shapes for size in shape)]) < 1:
        raise ValueError("input_shapes needs a shape, and no size or logit_count may be below 1")
    most = min(logit_count, operator.index(rules.max_legal_actions or logit_count))
    hidden, chance = bool(rules.hidden_information), bool(rules.chance)
    name, outside = str(rules.name), max(0, operator.index(rules.search_bytes))
    symmetries = symmetries_of(_transforms(rules), shapes, logit_count)
    return Traits(
        name,
        (first, second),
        shapes,
        logit_count,
        most,
        hidden,
        chance,
        outside,
        symmetries,
        dict(rules.default_settings),
        hidden and checks.overrides(rules, "previous_decision"),
    )


def _transforms(rules: Rules[Any]) -> Sequence[Transform]:
    """Return the symmetries, unless the class has a method of that name for its own use."""
    return () if callable(rules.symmetries) else rules.symmetries


def summarize(rules: Rules[Any], script: Script, replay: Replay = replay) -> Summary:
    """Replay `script` and return its summary. Raise any failure as a `LeafpoolError`."""
    try:
        state = replay(rules, script)
        try:
            return _summary(rules, script, state)
        finally:
            rules.release(state)
    except Exception as error:
        failure = checks.blame(rules, error)
        raise failure from failure.__cause__


def _summary(rules: Rules[Any], script: Script, state: Any) -> Summary:
    summary = Summary(script, str(rules.notation(state)), str(rules.diagram(state)))
    if (payoff := checks.payoff(rules, state)) is not None:
        winner = None if payoff == 0 else int(payoff < 0)
        return summary._replace(payoff=payoff, outcome=Outcome(winner, str(rules.ending(state))))
    mover = checks.mover(rules, state)
    if mover == CHANCE:
        actions, probabilities = checks.outcomes(rules, state)
    else:
        actions, probabilities = list(checks.actions(rules, state).values()), []
    names = tuple(str(action.name) for action in actions)
    if len(set(names)) < len(names):  # only here, where names become moves, to spare every step
        raise ValueError("actions gave two actions the same name")
    return summary._replace(
        mover=mover, actions=names, probabilities=tuple(map(float, probabilities))
    )
