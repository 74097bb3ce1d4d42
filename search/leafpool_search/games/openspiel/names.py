"""Reading `openspiel:NAME(PARAMS)`. OpenSpiel's own parser never sees a client's text."""

import re
from typing import Any

import pyspiel

from leafpool_search.errors import InvalidInputError, UnknownNameError, quoted
from leafpool_search.games.openspiel import PREFIX

MAX_NAME_LENGTH = 512
MAX_NUMBER = 100_000
# Text could name a file, so it is taken only for parameters that are known not to.
TEXT_PARAMETERS = {
    *("betting", "bettingAbstraction", "blind", "boardCards", "fen", "firstPlayer", "maxRaises"),
    *("numBoardCards", "pile_sizes", "raiseSize", "scoring_type", "stack", "string_rep"),
}
NOT_ZERO_SUM = "is not zero-sum"
# These are registered as general-sum, and only the loaded game tells what its parameters make it.
_ZERO_SUM_BY_PARAMETERS = {"battleship"}
_NAME = re.compile(rf"{PREFIX}(\w+)(?:\(([\w =,;/.+-]*)\))?", re.ASCII)
_KINDS = {kind.short_name: kind for kind in pyspiel.registered_games()}


def read_name(name: str) -> tuple[str, dict[str, Any]]:
    """Return the game's short name and its checked parameters."""
    match = _NAME.fullmatch(name) if len(name) <= MAX_NAME_LENGTH else None
    if match is None:
        raise InvalidInputError(
            f"game: {quoted(name)} is not {PREFIX}NAME or {PREFIX}NAME(KEY=VALUE,...), with no "
            f"game inside it and at most {MAX_NAME_LENGTH} characters"
        )
    short_name, listed = match.groups()
    if short_name not in _KINDS:
        names = ", ".join(sorted(name for name, kind in _KINDS.items() if not _objection(kind)))
        raise UnknownNameError(f"no game {quoted(name)}; OpenSpiel's of two players are {names}")
    if objection := _objection(kind := _KINDS[short_name]):
        raise InvalidInputError(f"game: {PREFIX}{short_name} {objection}")
    return short_name, dict(_parameter(kind, text) for text in (listed or "").split(",") if text)


def _objection(kind: Any) -> str | None:
    if not kind.default_loadable:
        return "is made from a file or from another game, which is not allowed"
    if not kind.min_num_players <= 2 <= kind.max_num_players:
        return "is not a game of two players"
    if kind.dynamics != pyspiel.GameType.Dynamics.SEQUENTIAL:
        return "is not sequential"
    zero_sum = kind.utility == pyspiel.GameType.Utility.ZERO_SUM
    if not zero_sum and kind.short_name not in _ZERO_SUM_BY_PARAMETERS:
        return NOT_ZERO_SUM
    if kind.chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
        return "draws its own chance outcomes, so moves cannot name them"
    return None


def _parameter(kind: Any, assignment: str) -> tuple[str, Any]:
    key, _, text = map(str.strip, assignment.partition("="))
    defaults = {
        name: default
        for name, default in kind.parameter_specification.items()
        if isinstance(default, int | float) or name in TEXT_PARAMETERS
    }
    if key not in defaults:
        known = ", ".join(defaults) or "none"
        raise InvalidInputError(
            f"game: {quoted(key)} is not among the parameters of {kind.short_name}: {known}"
        )
    default = defaults[key]
    if isinstance(default, str):
        return key, text
    if isinstance(default, bool):
        if text.lower() not in ("true", "false"):
            raise InvalidInputError(f"game: {key} is true or false, not {quoted(text)}")
        return key, text.lower() == "true"
    fraction, noun = (r"(\.\d+)?", "number") if isinstance(default, float) else ("", "whole number")
    if not re.fullmatch(rf"-?\d+{fraction}", text) or abs(float(text)) > MAX_NUMBER:
        raise InvalidInputError(
            f"game: {key} is a {noun} of at most {MAX_NUMBER} in size, not {quoted(text)}"
        )
    return key, type(default)(text)
