"""Reading the results out of finished trees."""

import math

from leafpool_search.compiled import Ints, Record, Records, brief, entry_point, kernel
from leafpool_search.game import StopReason
from leafpool_search.gumbel.proof import verdict_of_move
from leafpool_search.gumbel.selection import best_candidate, score_arms, score_children
from leafpool_search.gumbel.tree import Arena
from leafpool_search.improvement import improve_policy
from leafpool_search.pool import NONE
from leafpool_search.report import Report, append_move, write_root

BUDGET_SPENT, POLICY_ONLY = StopReason.BUDGET_SPENT.value, StopReason.POLICY_ONLY.value


@brief
def count_moves(arena: Arena, searches: Records, rows: Ints) -> int:
    """At least as many as the root actions and principal variations of these searches."""
    count = 0
    for row in rows:
        search = searches[row]
        count += arena.nodes[search.root].edge_count + max(search.max_depth, search.kept_depth) + 1
    return count


@entry_point
def write_report(arena: Arena, searches: Records, rows: Ints, report: Report) -> int:
    """Returns the number of moves written."""
    end = 0
    for i, row in enumerate(rows):
        search, summary = searches[row], report.summaries[i]
        root = arena.nodes[search.root]
        chosen = halving_winner(arena, search)
        arms = arena.arms[: root.edge_count]
        _score_every_action(arena, search, arms)
        write_root(report, summary, search, arms, end)
        summary.root_v_hat = root.raw_value
        summary.stop_reason = BUDGET_SPENT if search.config.budget else POLICY_ONLY
        for edge in arena.edges[root.first_edge : root.first_edge + root.edge_count]:
            append_move(report, summary, search.root, edge.action)
        while chosen != NONE:
            node = arena.nodes[chosen]
            append_move(report, summary, node.parent, arena.edges[node.edge].action)
            chosen = best_reply(arena.nodes, chosen)
        end = summary.end
    return end


@kernel
def halving_winner(arena: Arena, search: Record) -> int:
    """The best root score among the most visited, which need not be the policy's favourite."""
    count = score_children(arena, arena.nodes[search.root], search.config)
    most_visits = -1
    for arm in arena.arms[:count]:
        most_visits = max(most_visits, arm.visits - arena.nodes[arm.source].visits_before)
    return best_candidate(arena.nodes, arena.arms[:count], most_visits)


@kernel
def _score_every_action(arena: Arena, search: Record, arms: Records) -> None:
    root = arena.nodes[search.root]
    for i, arm in enumerate(arms):
        arm.logit, arm.visits = arena.edges[root.first_edge + i].logit, 0
        arm.prior = math.exp(arm.logit)
    number = root.newest_child
    while number != NONE:
        child = arena.nodes[number]
        arm = arms[child.edge - root.first_edge]
        arm.visits, arm.q = child.visits, child.value_sum / max(child.visits, 1)
        number = child.older_sibling
    score_arms(arena, len(arms), root, search.config)
    improve_policy(arms)


@kernel
def certainty(parent: Record, child: Record) -> tuple[int, int]:
    """Ranks moves by their proofs: short wins, long wins, the open, long losses, short losses."""
    verdict = verdict_of_move(parent, child)
    return verdict, -verdict * child.plies


@kernel
def best_reply(nodes: Records, parent: int) -> int:
    """The most visited child, proofs aside."""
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
