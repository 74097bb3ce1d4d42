"""The tree of games of perfect information, with its two selection rules: Gumbel and PUCT."""

from leafpool_search.gumbel.config import GumbelConfig, PuctConfig

__all__ = ["GumbelConfig", "PuctConfig"]
