"""From a game's name to its rules, in this process, where a fault has a file and a line."""

import os
import pkgutil
import sys
from typing import Any

from leafpool_search import games
from leafpool_search.compiled_game import CompiledRules
from leafpool_search.errors import GameError, LeafpoolError, UnknownNameError, quoted
from leafpool_search.games import openspiel
from leafpool_search.plugin.audit.faults import load_failure
from leafpool_search.plugin.audit.thorough import Audit
from leafpool_search.plugin.rules import Rules

SHOGI_GAMES = ("shogi", "shogi_mate")  # They have kernels of their own, and no rules to check.


def audit_of(name: str, start: str = "", seed: int = 0) -> Audit:
    """Return an audit that has played no game yet. This runs the named module's code."""
    try:
        return Audit(_rules(name), start, seed)
    except LeafpoolError:
        raise
    except Exception as error:
        raise load_failure(name, error) from error


def _rules(name: str) -> Rules[Any] | CompiledRules:
    if name.startswith(openspiel.PREFIX):
        openspiel.check_name(name)

        from leafpool_search.games.openspiel.rules import OpenSpielRules

        return OpenSpielRules(name)
    known = games.BUILT_IN | games.installed_games()
    if name not in known and not games.is_class_name(name):
        checkable = [each for each in known if each not in SHOGI_GAMES]
        names = ", ".join([*checkable, f"{openspiel.PREFIX}NAME", "module:Name"])
        raise UnknownNameError(f"no game {quoted(name)} to check; there are {names}")
    if (folder := os.getcwd()) not in sys.path:
        sys.path.append(folder)  # It comes last, as it does when the game is loaded.
    found = pkgutil.resolve_name(known.get(name, name))
    rules = found() if callable(found) else found
    if not isinstance(rules, Rules | CompiledRules):
        raise GameError(f"cannot check {name}: it is neither Rules nor CompiledRules")
    return rules
