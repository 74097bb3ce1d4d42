"""Whole games that advance inside a forest, and leave it as columns."""

from leafpool_search.selfplay.config import PlayConfig
from leafpool_search.selfplay.games import Games
from leafpool_search.selfplay.job import SelfPlayJob
from leafpool_search.selfplay.self_play import SelfPlay

__all__ = ["Games", "PlayConfig", "SelfPlay", "SelfPlayJob"]
