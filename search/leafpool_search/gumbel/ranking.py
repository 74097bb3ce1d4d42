"""The order of the root's actions in a search that may end at any moment, or with a proof."""

import math

from leafpool_search.compiled import Record, Records, kernel
from leafpool_search.core.life_cycle import is_spent
from leafpool_search.core.pool import NONE
from leafpool_search.gumbel.proof import certainty
from leafpool_search.gumbel.selection import best_candidate, score_children
from leafpool_search.gumbel.tree import Arena

# In mid-stage, a root action with under this share of the most visits is only a guess.
TRUSTED_SHARE = 0.5


@kernel
def winner_of_stage(arena: Arena, search: Record) -> int:
    """Return the best of the most visited root children. Halving's need not top the policy."""
    if search.config.puct:
        return best_reply(arena.nodes, search.root + 0)
    count = score_children(arena, arena.nodes[search.root], search.config)
    most_visits = -1
    for arm in arena.arms[:count]:
        most_visits = max(most_visits, arm.visits - arena.nodes[arm.source].visits_before)
    return best_candidate(arena.nodes, arena.arms[:count], most_visits)


@kernel
def best_reply(nodes: Records, parent: int) -> int:
    """Return the most visited child, unless a proof prefers another."""
    best, best_rank = NONE, (-2, 0, 0, 0.0)
    number = nodes[parent].newest_child
    while number != NONE:
        child = nodes[number]
        verdict, haste = certainty(nodes[parent], child)
        rank = (verdict, haste, child.visits + 0, child.value_sum)
        if rank >= best_rank:  # a tie goes to the older child, which has the higher prior
            best, best_rank = number, rank
        number = child.older_sibling
    return best


@kernel
def rank_children(arena: Arena, search: Record, wanted: int) -> tuple[int, int]:
    """Fill the arena's arms with the root's children, and sort the best of them to the front.

    They rank by proof, then by winning a whole halving, then by having enough visits, then by
    score. Return how many there are, and how many trail the best by nothing but their scores.
    At least `wanted` are sorted, and all of those. PUCT ranks by proof and then by its score, which
    is the visits and then Q.
    """
    nodes, root = arena.nodes, arena.nodes[search.root]
    winner = winner_of_stage(arena, search) if is_spent(search) else NONE
    count, enough = score_children(arena, root, search.config), 0.0
    for arm in arena.arms[:count]:
        if not nodes[arm.source].verdict:
            enough = max(enough, TRUSTED_SHARE * arm.visits)
    contenders, top_tier = 0, (0, 0, False, 0.0)
    for index in range(count):
        best, best_tier, best_score = index, (-2, 0, False, 0.0), (-math.inf, 0.0)
        for i in range(index, count):
            arm, child = arena.arms[i], nodes[arena.arms[i].source]
            verdict, haste = certainty(root, child)
            tier = (verdict, haste, arm.source == winner, min(float(arm.visits), enough))
            score = (child.noise + arm.logit + arm.bonus, 0.0)
            if search.config.puct:
                tier, score = (verdict, haste, False, 0.0), (float(arm.visits), child.value_sum)
            # A tie goes to the older child, which has the higher prior.
            if tier > best_tier or (tier == best_tier and score >= best_score):
                best, best_tier, best_score = i, tier, score
        _move_to_front(arena.arms, index, best, count)
        top_tier = top_tier if index else best_tier
        contenders += best_tier == top_tier
        if index + 1 >= wanted and best_tier != top_tier:
            break
    return count, contenders


@kernel
def _move_to_front(arms: Records, front: int, chosen: int, spare: int) -> None:
    arms[spare] = arms[chosen]
    for i in range(chosen, front, -1):  # Shifting keeps the others in order of age.
        arms[i] = arms[i - 1]
    arms[front] = arms[spare]
