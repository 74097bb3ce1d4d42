"""The settings of an ISMCTS."""

import dataclasses
import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leafpool_search.core.config import (
    BUDGET_FIELDS,
    MAX_LEAF_BATCH,
    MAX_SIMULATIONS,
    MIN_SCALE,
    SearchConfig,
)
from leafpool_search.core.game import Game, Position
from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.ismcts.modes import (
    GumbelFallback,
    GumbelScope,
    PolicyTarget,
    RootSelection,
    code,
)
from leafpool_search.ismcts.records import CONFIG, EDGE, MAX_CANDIDATES, NO_CAP, NODE, PLY

DEFAULT_WORLDS = 8
DEFAULT_SIMULATIONS_PER_WORLD = 8
MAX_DEPTH = 1000
TYPICAL_STATE_BYTES = 192
DESCENT_WIDTH = 64  # Its simulations learn nothing from each other, so a wide batch wastes none.
_DESCENT_FIELDS = {"step_size", "magnet_temperature"}
# These mean the same to mirror descent as to a tree search.
_COMMON_FIELDS = BUDGET_FIELDS | {
    *("leaf_batch", "max_depth", "max_root_candidates", "max_candidates"),
    *("random_symmetry", "reuse_root_states", "q_temperature"),
}
_WEIGHTS = ("value_weight", "progress_weight", "auxiliary_weight")


@dataclass(frozen=True, kw_only=True)
class ISMCTSConfig(SearchConfig):
    """The fields of the protocol's `IsmctsConfig`. A mode may be given as its text."""

    simulations: int | None = None  # the whole budget; None: the product of the next two
    determinizations: int | None = None  # see `worlds`
    simulations_per_determinization: int | None = None  # None: 8, unless `simulations` is given
    root_selection: RootSelection = RootSelection.GUMBEL_SEQUENTIAL_HALVING
    policy_target: PolicyTarget | None = None  # see `target`
    q_temperature: float = 0.03
    c_puct: float = 0.25
    max_root_candidates: int = 16
    max_candidates: int | None = None  # below the root; None keeps all
    max_depth: int = 64
    leaf_batch: int | None = None  # None: as many as the determinizations
    virtual_loss: float = 0.0
    dirichlet_fraction: float = 0.0
    dirichlet_alpha: float = 0.3
    gumbel_scale: float = 1.0
    gumbel_value_scale: float = 0.1
    gumbel_maxvisit_init: float = 50.0
    gumbel_min_q_range: float = 0.05  # a smaller range of Q is stretched only as this one is
    gumbel_scope: GumbelScope = GumbelScope.ROOT
    gumbel_fallback_policy: GumbelFallback = GumbelFallback.MARKED_SKIP
    step_size: float = 1.25  # of mirror descent: what a Q of 1 is worth in logits
    magnet_temperature: float = 0.015  # its pull towards uniform play, in units of Q
    value_weight: float = 1.0
    progress_weight: float = 1.0
    auxiliary_weight: float = 0.0
    fixed_hidden: bool = False  # search the true world; for training targets only
    reuse_root_states: bool = False  # sample each world once, not once per simulation
    random_symmetry: bool = False

    def __post_init__(self) -> None:
        self._settle_budget()
        self._check_numbers()
        self._require_mode("root_selection", RootSelection)
        self._require_mode("gumbel_scope", GumbelScope)
        self._require_mode("gumbel_fallback_policy", GumbelFallback)
        if self.policy_target is not None:
            self._require_mode("policy_target", PolicyTarget)
        needs = f"needs the root selection {RootSelection.GUMBEL_SEQUENTIAL_HALVING}"
        if self.target.needs_halving and not self.halving:
            raise InvalidInputError(f"policy_target: {self.target} {needs}")
        if self.gumbel_scope is GumbelScope.TREE and not self.halving:
            raise InvalidInputError(f"gumbel_scope: {self.gumbel_scope} {needs}")
        if self.target is PolicyTarget.MIRROR_DESCENT and not self.descends:
            raise InvalidInputError(f"policy_target: {self.target} needs that root selection too")

    @classmethod
    def applicable(cls, declared: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """A request for a tree search sets aside all defaults that are meant for mirror descent."""
        descent = RootSelection.MIRROR_DESCENT
        if declared.get("root_selection") == descent and not _suits_descent(given):
            return {}
        return super().applicable(declared, given)

    @property
    def budget(self) -> int:
        """The simulations that will run."""
        if self.simulations_per_determinization is None:
            assert self.simulations is not None
            return int(self.simulations)
        return self.worlds * int(self.simulations_per_determinization)

    @property
    def worlds(self) -> int:
        """`determinizations`, or else as many as suit `simulations`.

        A small budget keeps the default pool, because a search of one world plays as if it knew
        the hidden cards. Mirror descent builds nothing on a world, so it takes a new one each time.
        """
        if self.determinizations is not None:
            return int(self.determinizations)
        wanted = max(DEFAULT_WORLDS, self.budget // DEFAULT_SIMULATIONS_PER_WORLD)
        return min(self.budget if self.descends else wanted, self.budget, MAX_LEAF_BATCH)

    @property
    def halving(self) -> bool:
        return self.root_selection is RootSelection.GUMBEL_SEQUENTIAL_HALVING

    @property
    def descends(self) -> bool:
        return self.root_selection == RootSelection.MIRROR_DESCENT

    @property
    def target(self) -> PolicyTarget:
        """`policy_target`, or else the one that suits the root selection."""
        default = PolicyTarget.GUMBEL_COMPLETED_Q if self.halving else PolicyTarget.VISIT
        return self.policy_target or (PolicyTarget.MIRROR_DESCENT if self.descends else default)

    @property
    def width(self) -> int:
        """The simulations in a leaf batch."""
        default = DESCENT_WIDTH if self.descends else self.worlds
        return min(self.leaf_batch or default, self.budget)

    def worlds_for(self, simulations: int) -> int:
        """Return the worlds that give another budget about as many simulations in each."""
        per_world = max(1, self.budget // self.worlds)
        return min(max(1, simulations // per_world), MAX_LEAF_BATCH)

    def resized(self, simulations: int) -> "ISMCTSConfig":
        """Return these settings for another budget, in the worlds that suit it.

        A budget that was given per world is rounded down to a multiple of the worlds.
        """
        if simulations == self.budget:
            return self
        worlds = self.worlds_for(simulations)
        if self.simulations is None:
            simulations -= simulations % worlds
        return dataclasses.replace(
            self,
            simulations=simulations,
            determinizations=worlds,
            simulations_per_determinization=None,
            leaf_batch=self.width,
        )

    @functools.cached_property
    def packed(self) -> bytes:
        fields = {
            **vars(self),
            "budget": self.budget,
            "determinizations": self.worlds,
            "width": self.width,
            "selection": code(self.root_selection),
            "target": code(self.target),
            "fallback_policy": code(self.gumbel_fallback_policy),
            "max_candidates": self.max_candidates or NO_CAP,
            "tree_noise": self.gumbel_scale * (self.gumbel_scope is GumbelScope.TREE),
            "c_visit": self.gumbel_maxvisit_init,
            "c_scale": self.gumbel_value_scale,
            "rescale_values": True,
        }
        return np.array(tuple(fields[name] for name in CONFIG.names or ()), CONFIG).tobytes()

    def require_searchable(self, position: Position) -> None:
        if self.fixed_hidden:
            position.game.require_revealed(position)

    def tree_bytes(self, game: Game) -> int:
        edges = game.typical_actions * EDGE.itemsize
        plies = self.width * (min(self.max_depth, self.budget) + 1) + self.worlds
        states = plies * (PLY.itemsize + TYPICAL_STATE_BYTES)
        return (self.budget + 1) * (NODE.itemsize + edges) + states

    def _settle_budget(self) -> None:
        """Check the budget. Without `simulations`, also fill in the defaults of its two factors."""
        if self.determinizations is not None:
            self._require_count("determinizations", 1, MAX_LEAF_BATCH)
        elif self.descends and self.simulations is self.simulations_per_determinization is None:
            object.__setattr__(self, "simulations", DEFAULT_WORLDS * DEFAULT_SIMULATIONS_PER_WORLD)
        if self.simulations is not None:
            if self.simulations_per_determinization is not None:
                raise InvalidInputError(
                    "simulations: give this or simulations_per_determinization, not both, "
                    "since each sets the budget"
                )
            self._require_count("simulations", 1, MAX_SIMULATIONS)
            return
        if self.determinizations is None:
            object.__setattr__(self, "determinizations", DEFAULT_WORLDS)
        per_world = "simulations_per_determinization"
        if self.simulations_per_determinization is None:
            object.__setattr__(self, per_world, DEFAULT_SIMULATIONS_PER_WORLD)
        self._require_count(per_world, 1, MAX_SIMULATIONS // self.worlds)

    def _check_numbers(self) -> None:
        self._require_count("max_root_candidates", 1, MAX_CANDIDATES)
        self._require_count("max_depth", 1, MAX_DEPTH)
        if self.max_candidates is not None:
            self._require_count("max_candidates", 1, MAX_CANDIDATES)
        if self.leaf_batch is not None:
            self._require_count("leaf_batch", 1, MAX_LEAF_BATCH)
        gumbel = (
            "gumbel_scale",
            "gumbel_value_scale",
            "gumbel_maxvisit_init",
            "gumbel_min_q_range",
        )
        for constant in ("c_puct", "virtual_loss", *gumbel, *_WEIGHTS, *sorted(_DESCENT_FIELDS)):
            self._require_between(constant, 0)
        self._require_between("q_temperature", MIN_SCALE)
        self._require_between("dirichlet_alpha", MIN_SCALE)
        self._require_between("dirichlet_fraction", 0, 1)
        if not any(getattr(self, weight) for weight in _WEIGHTS):
            raise InvalidInputError(f"{', '.join(_WEIGHTS)}: at least one must be above 0")

    def _require_mode(self, field: str, modes: type[enum.StrEnum]) -> None:
        if (value := getattr(self, field)) not in list(modes):
            choices = ", ".join(modes)
            raise InvalidInputError(f"{field}: {quoted(str(value))} is not one of {choices}")
        object.__setattr__(self, field, modes(value))


def _suits_descent(settings: Mapping[str, Any]) -> bool:
    """Return whether settings ask for mirror descent, or at least for nothing that it lacks."""
    for mode in ("root_selection", "policy_target"):
        if settings.get(mode) is not None:
            return bool(settings[mode] == RootSelection.MIRROR_DESCENT)
    others = {name for name in settings.keys() - _COMMON_FIELDS if settings[name] is not None}
    if settings.get("gumbel_scale") == 0:  # A match sends this to every search.
        others.remove("gumbel_scale")
    return not others or bool(others & _DESCENT_FIELDS)
