"""The settings of a Gumbel search."""

import functools
from dataclasses import dataclass

import numpy as np

from leafpool_search.core.config import MAX_LEAF_BATCH, MAX_SIMULATIONS, SearchConfig
from leafpool_search.core.game import Game, Position
from leafpool_search.errors import InvalidInputError
from leafpool_search.gumbel.tree import CONFIG, EDGE, NODE, WHOLE_SWEEP


@dataclass(frozen=True, kw_only=True)
class GumbelConfig(SearchConfig):
    """The fields of the protocol's `GumbelConfig`, with the same meanings and defaults."""

    simulations: int = 32
    max_considered: int = 16
    c_visit: float = 50.0
    c_scale: float = 1.0
    gumbel_scale: float = 0.0
    rescale_values: bool = False
    leaf_batch: int | None = None
    virtual_loss: float = 1.0
    max_depth: int = 512
    policy_only: bool = False

    def __post_init__(self) -> None:
        self._require_count("simulations", 0, MAX_SIMULATIONS)
        self._require_count("max_considered", 1, MAX_SIMULATIONS)
        self._require_count("max_depth", 1, MAX_SIMULATIONS)
        for constant in ("c_visit", "c_scale", "gumbel_scale", "virtual_loss"):
            self._require_between(constant, 0)
        if self.leaf_batch is not None:
            self._require_count("leaf_batch", 1, MAX_SIMULATIONS)
            if min(self.leaf_batch, self.budget) > MAX_LEAF_BATCH:
                raise InvalidInputError(
                    f"leaf_batch: {self.leaf_batch} is over the limit of {MAX_LEAF_BATCH}"
                )

    @property
    def budget(self) -> int:
        """The simulations that will run."""
        return 0 if self.policy_only else self.simulations

    @functools.cached_property
    def packed(self) -> bytes:
        # Rescaling lets each result move the others' scores, so sweeps would not be exact.
        width = self.leaf_batch or (1 if self.rescale_values else WHOLE_SWEEP)
        fields = {**vars(self), "budget": self.budget, "width": width, "prove": False}
        return np.array(tuple(fields[name] for name in CONFIG.names or ()), CONFIG).tobytes()

    def require_searchable(self, position: Position) -> None:
        game = position.game
        if game.hidden_information or game.chance:
            trait = "hidden information" if game.hidden_information else "chance"
            raise InvalidInputError(
                f"gumbel: {game.name} has {trait}, which Gumbel search cannot handle; use ismcts"
            )

    def tree_bytes(self, game: Game) -> int:
        edges = game.typical_actions * EDGE.itemsize
        return (self.budget + 1) * (NODE.itemsize + game.state_bytes + edges)
