"""The games, by name."""

import functools
import importlib.metadata
import os
import pkgutil
import re

from leafpool_search.core.game import Game
from leafpool_search.errors import GameError, UnknownNameError, quoted
from leafpool_search.games import openspiel
from leafpool_search.plugin import RulesSpec, WorkerGame, WorkerLimits
from leafpool_search.plugin.worker_game import DEFAULT_LIMITS

BUILT_IN = {
    "connect_four": "leafpool_search.games.connect_four:ConnectFour",
    "leduc_poker": "leafpool_search.games.leduc_poker:LeducPoker",
    "shogi": "leafpool_search.games.shogi:Shogi",
    "shogi_mate": "leafpool_search.games.shogi:ShogiMate",
}
ENTRY_POINTS = "leafpool.games"
CABT, CABT_LIBRARY = "cabt", "LEAFPOOL_CABT_LIBRARY"


def is_class_name(name: str) -> bool:
    """Return whether `name` has the form `module:Class`."""
    return not name.startswith(openspiel.PREFIX) and bool(re.fullmatch(r"[\w.]+:[\w.]+", name))


def installed_games() -> dict[str, str]:
    """Return the `module:Class` of each plug-in that a package has registered, by name."""
    found = importlib.metadata.entry_points(group=ENTRY_POINTS)
    return {entry.name: entry.value for entry in found if entry.name not in BUILT_IN}


def load_game(
    name: str, limits: WorkerLimits = DEFAULT_LIMITS, cabt_library: str | None = None
) -> Game:
    """Return the game that a request would call `name`, or that `module:Class` implements.

    Any but a built-in game is new, and has workers of its own. `module:Class` runs that module's
    code, so never pass a name that a stranger chose.
    """
    if name in BUILT_IN:
        return _built_in(name)
    if name == CABT:
        if not (path := cabt_library or os.environ.get(CABT_LIBRARY)):
            raise UnknownNameError(f"no game 'cabt' until {CABT_LIBRARY} names its engine")
        spec = RulesSpec("leafpool_search.games.cabt:Cabt", (path, str(limits.seconds)))
        return WorkerGame(spec, limits)
    if name.startswith(openspiel.PREFIX):
        return openspiel.load(name, limits)
    if is_class_name(name):
        return WorkerGame(RulesSpec(name), limits)
    if name not in (installed := installed_games()):
        names = ", ".join([*BUILT_IN, *installed, CABT, f"{openspiel.PREFIX}NAME"])
        raise UnknownNameError(f"no game {quoted(name)}; there are {names}")
    game = WorkerGame(RulesSpec(installed[name]), limits)
    if game.name != name:
        raise GameError(f"the entry point {name} gives a game whose name is {quoted(game.name)}")
    return game


@functools.cache
def _built_in(name: str) -> Game:
    game: Game = pkgutil.resolve_name(BUILT_IN[name])()
    return game
