"""The search algorithms, by the names that the protocol gives them."""

from leafpool_search.core.config import SearchConfig
from leafpool_search.core.forest import Forest
from leafpool_search.core.game import Game
from leafpool_search.gumbel.forest import GumbelForest, PuctForest
from leafpool_search.ismcts.forest import IsmctsForest

ALGORITHMS: dict[str, type[Forest]] = {
    "gumbel": GumbelForest,
    "puct": PuctForest,
    "ismcts": IsmctsForest,
}
_DEFAULT_CONFIGS = {name: forest.config_class() for name, forest in ALGORITHMS.items()}


def default_config(game: Game) -> SearchConfig:
    """Return the default settings of the search that suits `game`."""
    return _DEFAULT_CONFIGS[game.default_search]


def new_forest(game: Game, config: SearchConfig, max_bytes: int = 0) -> Forest:
    """Return an empty forest of the algorithm that `config` is for."""
    (forest,) = (each for each in ALGORITHMS.values() if isinstance(config, each.config_class))
    return forest(game, max_bytes)
