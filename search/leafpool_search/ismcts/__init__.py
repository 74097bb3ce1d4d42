"""Information set Monte Carlo tree search, for games with hidden information or chance."""

from leafpool_search.core.diagnostics import (
    FALLBACK_REASONS,
    ISMCTSRuntimeStats,
    Round,
    StopCounts,
)
from leafpool_search.ismcts.config import ISMCTSConfig
from leafpool_search.ismcts.modes import GumbelFallback, GumbelScope, PolicyTarget, RootSelection
from leafpool_search.ismcts.policy import (
    candidate_action_indices,
    ismcts_policy,
    ismcts_policy_with_hidden,
    leaf_value_from_decision,
    q_distribution,
    visit_distribution,
)
from leafpool_search.ismcts.search_api import Description, SearchApi

__all__ = [
    "FALLBACK_REASONS",
    "Description",
    "GumbelFallback",
    "GumbelScope",
    "ISMCTSConfig",
    "ISMCTSRuntimeStats",
    "PolicyTarget",
    "RootSelection",
    "Round",
    "SearchApi",
    "StopCounts",
    "candidate_action_indices",
    "ismcts_policy",
    "ismcts_policy_with_hidden",
    "leaf_value_from_decision",
    "q_distribution",
    "visit_distribution",
]
