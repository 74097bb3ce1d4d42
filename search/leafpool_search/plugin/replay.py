"""From the text of a request to a plug-in's state."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.plugin.rules import Action, Rules

KEPT_STATES = 1024
LOOK_BACK = 4  # moves


class Script(NamedTuple):
    """A position as a request gives it. It holds no handle, and can go to another process."""

    start: str
    moves: tuple[str, ...]


Replay: TypeAlias = Callable[[Rules[Any], Script], Any]


def replay(rules: Rules[Any], script: Script) -> Any:
    """Return the state after `script`, which the caller must release."""
    return _play_on(rules, rules.initial_state(script.start), script, 0)


class RecentStates:
    """A `Replay` that goes on from a position a few moves back, as a game in play offers one.

    Its callers share states, so it is for one thread and for rules that release nothing.
    """

    def __init__(self) -> None:
        self._states: dict[bytes, Any] = {}  # in order of use, the most recent last

    def __call__(self, rules: Rules[Any], script: Script) -> Any:
        length = len(script.moves)
        whole = _digest(script, length)
        for played in range(length, max(0, length - LOOK_BACK), -1):
            if (key := whole if played == length else _digest(script, played)) in self._states:
                state = _play_on(rules, self._states.pop(key), script, played)
                break
        else:
            state = replay(rules, script)
        self._states[whole] = state
        if len(self._states) > KEPT_STATES:
            del self._states[next(iter(self._states))]
        return state


def _digest(script: Script, length: int) -> bytes:
    return hashlib.blake2b(repr((script.start, script.moves[:length])).encode()).digest()


def _play_on(rules: Rules[Any], state: Any, script: Script, played: int) -> Any:
    for number, move in enumerate(script.moves[played:], played):
        before = state
        try:
            state = rules.play(before, action_named(rules, before, move, f"moves[{number}]"))
        finally:
            rules.release(before)
    return state


def action_named(rules: Rules[Any], state: Any, move: str, field: str) -> Action:
    if rules.payoff(state) is not None:
        raise InvalidInputError(f"{field}: the game is already over")
    actions, name = rules.actions(state), move.strip()
    for action in actions:
        if action.name == name:
            return action
    legal = quoted(" ".join(action.name for action in actions), limit=200)
    raise InvalidInputError(f"{field}: {quoted(move)} is not one of the legal moves, {legal}")
