"""Games as plain functions on one state. Declare `CompiledRules`, and `CompiledGame` runs them."""

from leafpool_search.compiled_game.game import CompiledGame
from leafpool_search.compiled_game.rules import CompiledRules, Rng, State
from leafpool_search.compiled_game.tools import count_bits, lowest_bit, randrange, shuffle
from leafpool_search.core.game import CHANCE

__all__ = [
    "CHANCE",
    "CompiledGame",
    "CompiledRules",
    "Rng",
    "State",
    "count_bits",
    "lowest_bit",
    "randrange",
    "shuffle",
]
