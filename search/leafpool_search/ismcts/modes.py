"""The choices among an ISMCTS's settings. Kernels know each by its index in its enum."""

import enum


class RootSelection(enum.StrEnum):
    VISIT = "visit"  # PUCT, then the most visited
    Q_VALUE = "q_value"  # PUCT, then the best mean result
    GUMBEL_SEQUENTIAL_HALVING = "gumbel_sequential_halving"
    MIRROR_DESCENT = "mirror_descent"  # one step from the network's policy, then a random draw


class PolicyTarget(enum.StrEnum):
    VISIT = "visit"
    Q_SOFTMAX = "q_softmax"  # over the visited actions
    COMPLETED_Q = "completed_q"  # over the candidates; an unvisited one has the root's mean result
    GUMBEL_Q = "gumbel_q"  # over the candidates of the last round
    GUMBEL_COMPLETED_Q = "gumbel_completed_q"  # softmax(logit + sigma(completed Q)), over all
    MIRROR_DESCENT = "mirror_descent"  # the policy that the move is drawn from

    @property
    def needs_halving(self) -> bool:
        return self in (PolicyTarget.GUMBEL_Q, PolicyTarget.GUMBEL_COMPLETED_Q)


class GumbelScope(enum.StrEnum):
    ROOT = "root"
    TREE = "tree"  # also perturb the priors of PUCT below the root; for experiments


class GumbelFallback(enum.StrEnum):
    ERROR = "error"
    MARKED_FALLBACK = "marked_fallback"  # spend the rest of the budget by visits, and say why
    MARKED_SKIP = "marked_skip"  # go on halving without that simulation's result, and say why


def code(mode: enum.StrEnum) -> int:
    return list(type(mode)).index(mode)


BY_VISITS, BY_Q, BY_HALVING, BY_DESCENT = map(code, RootSelection)
VISIT, Q_SOFTMAX, COMPLETED_Q, GUMBEL_Q, GUMBEL_COMPLETED_Q, DESCENT_POLICY = map(
    code, PolicyTarget
)
ERROR, MARKED_FALLBACK, MARKED_SKIP = map(code, GumbelFallback)
