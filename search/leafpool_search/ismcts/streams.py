"""The independent streams that a search's seed feeds, as indices for `noise.draw`."""

WORLDS, CHANCE_EVENTS, ROOT_GUMBEL, TREE_GUMBEL, DIRICHLET, WIN_CHECK, MOVE = range(7)
