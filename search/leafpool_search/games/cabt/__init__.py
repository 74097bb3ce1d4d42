"""CABT, a Pokémon TCG simulator, through a library that the operator supplies."""

from leafpool_search.games.cabt.decks import read_deck
from leafpool_search.games.cabt.memory import Memory
from leafpool_search.games.cabt.rules import Cabt
from leafpool_search.games.cabt.search_api import CabtSearchApi

__all__ = ["Cabt", "CabtSearchApi", "Memory", "read_deck"]
