"""OpenSpiel's games, as `openspiel:NAME(PARAMS)`. They are loaded in workers, and only there."""

import importlib.util

from leafpool_search.errors import GameError, InvalidInputError, UnknownNameError, quoted
from leafpool_search.plugin import RulesSpec, WorkerGame, WorkerLimits

PREFIX = "openspiel:"


def check_name(name: str) -> None:
    """Refuse a malformed or unknown name without starting a worker process."""
    if importlib.util.find_spec("pyspiel") is None:
        raise UnknownNameError(f"no game {quoted(name)}; it needs Leafpool's `openspiel` extra")

    from leafpool_search.games.openspiel.names import read_name

    read_name(name)


def load(name: str, limits: WorkerLimits) -> WorkerGame:
    """Return a new game with workers of its own. `name` may be untrusted."""
    check_name(name)
    try:
        return WorkerGame(RulesSpec(f"{__name__}.rules:OpenSpielRules", (name,)), limits)
    except GameError as error:
        raise InvalidInputError(f"game: {quoted(name)}: {error}") from None
