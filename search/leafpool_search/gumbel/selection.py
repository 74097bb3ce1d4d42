"""Which action a simulation takes, at the root and below it."""

import math

from leafpool_search.compiled import Record, Records, inlined, kernel
from leafpool_search.core.halving import sweep_at
from leafpool_search.core.improvement import complete_q, improve_policy, transform_q
from leafpool_search.core.life_cycle import READY, resume
from leafpool_search.core.pool import NONE
from leafpool_search.gumbel.puct import best_by_puct, set_root_priors
from leafpool_search.gumbel.tree import STALE, WHOLE_SWEEP, Arena, new_child
from leafpool_search.noise import gumbel_noise


@kernel
def choose_candidates(arena: Arena, search: Record) -> None:
    """Enter the root's top actions by gumbel + logit into a new Sequential Halving.

    PUCT tries actions in the order of their noisy priors, so its candidates are as many of the top
    ones as the budget can reach.
    """
    root, config = arena.nodes[search.root], search.config
    edges = arena.edges[root.first_edge : root.first_edge + root.edge_count]
    arms = arena.arms[: len(edges)]
    for i, arm in enumerate(arms):
        arm.logit, arm.bonus, arm.source = edges[i].logit, 0.0, NONE
        if config.gumbel_scale > 0:
            arm.bonus = config.gumbel_scale * gumbel_noise(search.seed, edges[i].action)
    if config.puct:
        set_root_priors(arms, search)
    undecided, children, number = len(edges), 0, root.newest_child
    while number != NONE:
        child = arena.nodes[number]
        arm = arms[child.edge - root.first_edge]
        arm.source, child.noise = number, arm.bonus
        child.visits_before = child.visits + 1  # This matches no sweep.
        if config.puct:
            child.prior = math.exp(arm.logit)
        if child.verdict:
            arm.logit, undecided = -math.inf, undecided - 1
        children, number = children + 1, child.older_sibling
    search.considered, search.sweep_left = min(search.max_considered, undecided), 0
    # A search with no budget still needs one candidate, to name as its move.
    reach = max(1, config.budget)
    for _ in range(
        min(undecided, children + reach) if config.puct else min(search.considered, reach)
    ):
        best, best_score = 0, -math.inf
        for i, arm in enumerate(arms):
            if arm.logit + arm.bonus > best_score:
                best, best_score = i, arm.logit + arm.bonus
        arm = arms[best]
        if arm.source == NONE:
            arm.source = new_child(arena, search, search.root, root.first_edge + best)
        child = arena.nodes[arm.source]
        child.noise, child.visits_before = arm.bonus, child.visits
        if config.puct:
            child.prior = math.exp(arm.logit)
        arm.logit = -math.inf


@inlined
def score_arms(arena: Arena, count: int, node: Record, config: Record) -> None:
    """Complete and transform the Q of the first `count` arms, and of one for all other actions.

    Those include the illegal ones, whose completed Q is part of the range that mctx rescales.
    """
    arena.arms[count].visits = 0
    arms = arena.arms[: min(count + 1, arena.logit_count)]
    complete_q(arms, node.raw_value)
    transform_q(arms, config)


@inlined
def score_children(arena: Arena, node: Record, config: Record) -> int:
    """Fill the arena's arms, with their bonuses, and return the number of children.

    After the children comes one more arm if some edges have no child. They all have the same
    completed Q, so they act as one action that has the sum of their priors. That makes the cost
    of a step depend on the children, not on the legal moves.
    """
    count, number = 0, node.newest_child
    while number != NONE:
        child, arm = arena.nodes[number], arena.arms[count]
        arm.source, arm.logit, arm.prior = number, child.logit, child.prior
        arm.visits = child.visits + child.in_flight
        arm.q = (child.value_sum - config.virtual_loss * child.in_flight) / max(arm.visits, 1)
        count, number = count + 1, child.older_sibling
    arena.arms[count].logit = node.untried_logit
    score_arms(arena, count, node, config)
    return count


@inlined
def best_candidate(nodes: Records, arms: Records, visits: int) -> int:
    """Return the best root child by gumbel + logit + sigma(Q) among those with `visits`."""
    best, best_score = NONE, -math.inf
    for arm in arms:
        child = nodes[arm.source]
        if arm.visits - child.visits_before == visits:
            # Unvisited actions share one bonus, which could only blur their order by rounding.
            score = child.noise + arm.logit + (arm.bonus if visits > 0 else 0.0)
            if score > best_score or (score == best_score and child.edge < nodes[best].edge):
                best, best_score = arm.source, score
    return best


@inlined
def left_in_sweep(search: Record) -> int:
    """Return the simulations left in the current sweep. If it had none, this begins the next."""
    if search.sweep_left == 0:
        budget, spent = search.config.budget, search.simulations
        search.sweep, left = sweep_at(budget, search.considered, spent)
        search.sweep_left = min(left, budget - spent)
    return int(search.sweep_left)


@inlined
def plan_wave(search: Record) -> None:
    """Resume a search, and work out the width of its next wave."""
    resume(search)
    if search.phase == READY:
        search.width = min(search.config.width, search.config.budget - search.simulations)
        if search.config.width == WHOLE_SWEEP:
            # Each simulation of a sweep has a subtree to itself, and which subtrees those are
            # depends only on earlier sweeps. So they can wait together and change nothing.
            search.width = left_in_sweep(search)


@inlined
def select_at_root(arena: Arena, search: Record) -> int:
    """Return the candidate to visit next. Sequential Halving counts it in the sweep."""
    nodes, config = arena.nodes, search.config
    if config.puct:
        return best_by_puct(nodes, arena.edges, nodes[search.root], config)
    left, sweep = left_in_sweep(search), search.sweep
    search.sweep_left -= 1
    if config.width == WHOLE_SWEEP:
        # When the sweep will visit all the candidates that are left, their order changes nothing.
        waiting, oldest, number = 0, NONE, nodes[search.root].newest_child
        while number != NONE:
            child = nodes[number]
            if child.visits + child.in_flight - child.visits_before == sweep:
                waiting, oldest = waiting + 1, number
            number = child.older_sibling
        if waiting <= left:
            return oldest
    candidates = score_children(arena, nodes[search.root], config)
    return best_candidate(nodes, arena.arms[:candidates], sweep)


@inlined
def select_below_root(arena: Arena, search: Record, number: int) -> int:
    """Return the child to visit next, which is created if its edge has none yet."""
    nodes = arena.nodes
    node = nodes[number]
    if node.newest_child == NONE:
        return new_child(arena, search, number, node.best_untried)
    if node.best_untried == STALE:
        _survey_untried(arena.edges, node, nodes[node.newest_child])
    if search.config.puct:
        best = best_by_puct(nodes, arena.edges, node, search.config)
    else:
        best = _best_by_policy(arena, node, search.config)
    return best if best != NONE else new_child(arena, search, number, node.best_untried)


@inlined
def _best_by_policy(arena: Arena, node: Record, config: Record) -> int:
    """Return the child whose share of the visits is furthest below the improved policy's.

    `NONE` stands for the best untried edge.
    """
    nodes, children = arena.nodes, score_children(arena, node, config)
    arms = arena.arms[: min(children + 1, node.edge_count)]
    improve_policy(arms)

    best, best_edge, best_score = NONE, node.best_untried, -math.inf
    if best_edge != NONE:
        share = math.exp(arena.edges[best_edge].logit - node.untried_logit)
        best_score = arms[children].policy * share
    visits = 0
    for arm in arms:
        visits += arm.visits
    visit_share = 1 / (1 + visits)
    for arm in arms[:children]:
        child, score = nodes[arm.source], arm.policy - arm.visits * visit_share
        ahead = score > best_score or (score == best_score and child.edge < best_edge)
        if ahead and not child.verdict:  # A verdict is a loss, or this node would have one too.
            best, best_edge, best_score = arm.source, child.edge, score
    return best


@kernel
def _survey_untried(edges: Records, node: Record, newest: Record) -> None:
    """Update the node's best untried edge, and the total logit of all its untried edges.

    Below the root, edges get children in order of falling logit, so the untried ones are those that
    rank below `newest`.
    """
    best, best_logit, mass = NONE, -math.inf, 0.0  # `mass` is in units of exp(best_logit)
    for edge in range(node.first_edge, node.first_edge + node.edge_count):
        logit = edges[edge].logit
        if logit > newest.logit or (logit == newest.logit and edge <= newest.edge):
            continue
        if logit > best_logit:
            mass = 1.0 + mass * math.exp(best_logit - logit)
            best, best_logit = edge, logit
        else:
            mass += math.exp(logit - best_logit)
    node.best_untried = best
    node.untried_logit = best_logit + math.log(mass)
