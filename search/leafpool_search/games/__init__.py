"""The games, by name."""

import contextlib
import functools
import importlib.metadata
import os
import pkgutil
import re
import sys

from leafpool_search.compiled_game import CompiledGame, CompiledRules
from leafpool_search.core.game import Game
from leafpool_search.errors import GameError, UnknownNameError, quoted
from leafpool_search.games import openspiel
from leafpool_search.plugin import RulesSpec, WorkerGame, WorkerLimits
from leafpool_search.plugin.audit.faults import load_failure
from leafpool_search.plugin.worker_game import DEFAULT_LIMITS, CompiledRulesError

BUILT_IN = {
    "connect_four": "leafpool_search.games.connect_four:CONNECT_FOUR",
    "go_9x9": "leafpool_search.games.go:GO_9X9",
    "go_19x19": "leafpool_search.games.go:GO_19X19",
    "hex": "leafpool_search.games.hex:HEX",
    "leduc_poker": "leafpool_search.games.leduc_poker:LEDUC_POKER",
    "othello": "leafpool_search.games.othello:OTHELLO",
    "shogi": "leafpool_search.games.shogi:Shogi",
    "shogi_mate": "leafpool_search.games.shogi:ShogiMate",
}
# Networks or USI rely on these. A plug-in may take the name of any other built-in game.
CORE_GAMES = ("connect_four", "leduc_poker", "shogi", "shogi_mate")
ENTRY_POINTS = "leafpool.games"
CABT, CABT_LIBRARY = "cabt", "LEAFPOOL_CABT_LIBRARY"


def is_class_name(name: str) -> bool:
    """Return whether `name` has the form `module:Class`."""
    return not name.startswith(openspiel.PREFIX) and bool(re.fullmatch(r"[\w.]+:[\w.]+", name))


def installed_games() -> dict[str, str]:
    """Return the `module:Class` of each plug-in that a package has registered, by name."""
    found = importlib.metadata.entry_points(group=ENTRY_POINTS)
    return {entry.name: entry.value for entry in found if entry.name not in CORE_GAMES}


def load_game(
    name: str, limits: WorkerLimits = DEFAULT_LIMITS, cabt_library: str | None = None
) -> Game:
    """Return the game that a request would call `name`, or that `module:Class` implements.

    Any but a built-in game is new, and one in plain Python has workers of its own. `module:Class`
    runs that module's code, so never pass a name that a stranger chose.
    """
    if name in CORE_GAMES or (name in BUILT_IN and name not in installed_games()):
        return built_in_game(name)
    if name == CABT:
        if not (path := cabt_library or os.environ.get(CABT_LIBRARY)):
            raise UnknownNameError(f"no game 'cabt' until {CABT_LIBRARY} names its engine")
        spec = RulesSpec("leafpool_search.games.cabt:Cabt", (path, str(limits.seconds)))
        return WorkerGame(spec, limits)
    if name.startswith(openspiel.PREFIX):
        return openspiel.load(name, limits)
    if is_class_name(name):
        return _plug_in(name, limits)
    if name not in (installed := installed_games()):
        names = ", ".join([*BUILT_IN | installed, CABT, f"{openspiel.PREFIX}NAME", "module:Name"])
        raise UnknownNameError(f"no game {quoted(name)}; there are {names}")
    game = _plug_in(installed[name], limits)
    if game.name != name:
        raise GameError(f"the entry point {name} gives a game whose name is {quoted(game.name)}")
    return game


@functools.cache
def built_in_game(name: str) -> Game:
    found = pkgutil.resolve_name(BUILT_IN[name])
    game: Game = CompiledGame(found) if isinstance(found, CompiledRules) else found()
    return game


def _plug_in(target: str, limits: WorkerLimits) -> Game:
    """Load `target` in a worker first, since this process must not import a Python class."""
    with contextlib.suppress(CompiledRulesError):
        return WorkerGame(RulesSpec(target), limits)
    if (folder := os.getcwd()) not in sys.path:
        sys.path.append(folder)  # It comes last here too, so that it hides nothing.
    importlib.invalidate_caches()
    try:
        return CompiledGame(pkgutil.resolve_name(target))
    except Exception as error:
        raise load_failure(target, error) from error
