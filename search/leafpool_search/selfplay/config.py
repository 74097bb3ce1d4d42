"""How self-play gets from searches to games."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from leafpool_search.compiled import record
from leafpool_search.core.config import MAX_CONSTANT, MAX_SIMULATIONS, SearchConfig
from leafpool_search.errors import InvalidInputError
from leafpool_search.ismcts.config import ISMCTSConfig

MAX_OPENING_PLIES = 200
NEVER_RESIGN = -1.0
_RANGES = {
    "opening_plies": (0, MAX_OPENING_PLIES),
    "temperature": (0, MAX_CONSTANT),
    "temperature_moves": (0, 2**31 - 1),
    "final_temperature": (0, MAX_CONSTANT),
    "resign_below": (NEVER_RESIGN, 0),
    "played_out_share": (0, 1),
    "full_search_share": (0, 1),
    "fast_simulations": (1, MAX_SIMULATIONS),
}
_ROOT_NOISE = {"gumbel_scale", "dirichlet_fraction"}
PLAY = record(**dict.fromkeys(_RANGES, np.float64))


@dataclass(frozen=True, kw_only=True)
class PlayConfig:
    """The fields of the protocol's `PlayConfig`. Left out, each is off."""

    opening_plies: int = 0
    temperature: float = 0.0
    temperature_moves: int = 0
    final_temperature: float = 0.0
    resign_below: float = NEVER_RESIGN
    played_out_share: float = 0.0
    full_search_share: float = 1.0
    fast_simulations: int = 1

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:  # NaN fails too.
                raise InvalidInputError(f"{name}: {value} is not between {low:g} and {high:.10g}")
        if not self.full_search_share:
            raise InvalidInputError("full_search_share: with 0, no game would have a decision")

    @functools.cached_property
    def packed(self) -> bytes:
        """These settings as a `PLAY`."""
        fields = {name: getattr(self, name) for name in _RANGES}
        if self.resign_below == NEVER_RESIGN:  # Rounding can put a value just below -1.
            fields["resign_below"] = -math.inf
        return np.array(tuple(fields.values()), PLAY).tobytes()

    def fast_search(self, full: SearchConfig) -> SearchConfig:
        """Return the settings for the moves that do not get the `full` search."""
        if self.full_search_share == 1:
            return full
        if self.fast_simulations > full.budget:
            raise InvalidInputError(
                f"fast_simulations: {self.fast_simulations} is over the {full.budget} "
                "of a full search"
            )
        fast: Any = full
        if isinstance(full, ISMCTSConfig):
            fast = full.resized(self.fast_simulations)
        else:
            fast = dataclasses.replace(fast, simulations=self.fast_simulations)
        fields = {field.name for field in dataclasses.fields(fast)}
        quiet: SearchConfig = dataclasses.replace(fast, **dict.fromkeys(fields & _ROOT_NOISE, 0.0))
        return quiet
