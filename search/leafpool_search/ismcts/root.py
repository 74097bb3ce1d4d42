"""The root of a search: its noise, its candidates, and the rounds of Sequential Halving."""

import math

from leafpool_search.compiled import Record, kernel
from leafpool_search.core.halving import next_round, survivors_after
from leafpool_search.core.improvement import complete_q, transform_q
from leafpool_search.core.pool import NONE
from leafpool_search.core.puct import add_dirichlet_noise
from leafpool_search.ismcts.formulas import keep_best, leaf_value
from leafpool_search.ismcts.modes import BY_HALVING
from leafpool_search.ismcts.records import (
    ROUND_CANDIDATES,
    ROUND_SIMULATIONS,
    ROUND_SURVIVORS,
    Arena,
)
from leafpool_search.ismcts.streams import DIRICHLET, ROOT_GUMBEL
from leafpool_search.ismcts.tree import set_rank
from leafpool_search.noise import draw, gumbel_noise

TIE_BREAK = 1e-9  # a scale of noise that only decides between equal priors


@kernel
def score_root(arena: Arena, search: Record) -> int:
    """Fill an arm for each distinct root action, free of noise, and return their number."""
    root = arena.nodes[search.root_node]
    count, number = 0, root.first_edge
    while number != NONE:
        edge, arm = arena.edges[number], arena.arms[count]
        if edge.merged_into == number:
            arm.source, arm.logit, arm.prior = number, edge.logit, math.exp(edge.logit)
            arm.visits, arm.q = edge.visits, edge.value_sum / max(edge.visits, 1)
            count += 1
        number = edge.next
    value = leaf_value(search.config, float(root.value), math.nan, float(root.auxiliary))
    complete_q(arena.arms[:count], value)
    transform_q(arena.arms[:count], search.config)
    return count


@kernel
def open_root(arena: Arena, search: Record) -> None:
    """Draw the noise of a root that has just been evaluated, and start its first round."""
    config = search.config
    arms = arena.arms[: score_root(arena, search)]
    if config.dirichlet_fraction > 0:
        stream = draw(search.seed, DIRICHLET)
        add_dirichlet_noise(arms, stream, config.dirichlet_alpha, config.dirichlet_fraction)
        for arm in arms:
            set_rank(arena.edges[arm.source], arm.logit)
    halving = config.selection == BY_HALVING
    seed, scale = draw(search.seed, ROOT_GUMBEL), config.gumbel_scale if halving else TIE_BREAK
    for i, arm in enumerate(arms):
        edge, choice = arena.edges[arm.source], arena.choices[i]
        edge.rank += scale * gumbel_noise(seed, i)
        choice.edge, choice.score, choice.category = arm.source, edge.rank, edge.category
    kept = min(config.max_root_candidates, len(arms))
    search.tally.root_kept = min(kept, config.budget) if halving else kept
    _start_round(arena, search, len(arms), search.tally.root_kept)


@kernel
def halve(arena: Arena, search: Record) -> None:
    """End a round that has left some of the budget, and start the next with the better half."""
    count = 0
    for arm in arena.arms[: score_root(arena, search)]:
        edge, choice = arena.edges[arm.source], arena.choices[count]
        if edge.last_round == search.round:  # its score is gumbel + logit + sigma(completed Q)
            choice.edge, choice.score, choice.category = arm.source, edge.rank + arm.bonus, 0
            count += 1
    # The next round takes up the pool of worlds where this one stopped.
    quota = (search.round_end - search.round_start) // count
    search.first_world = (search.first_world + quota) % search.config.determinizations
    _start_round(arena, search, count, survivors_after(count))


@kernel
def _start_round(arena: Arena, search: Record, choices: int, survivors: int) -> None:
    budget, spent = search.config.budget, search.simulations
    simulations, search.sweep_length = budget + 0, 1
    if search.config.selection == BY_HALVING:
        survivors, simulations = next_round(budget, search.tally.root_kept, survivors, spent)
        search.sweep_length = survivors
        if search.round > 0:
            search.trace[search.round - 1, ROUND_SURVIVORS] = survivors
        search.trace[search.round, ROUND_CANDIDATES] = survivors
        search.trace[search.round, ROUND_SIMULATIONS] = simulations
        search.trace[search.round, ROUND_SURVIVORS] = 1
    search.round += 1
    search.round_start, search.round_end = spent, spent + simulations
    # The candidates form a ring from the best down, so a remainder goes to the best.
    keep_best(arena.choices, choices, survivors)
    for index in range(survivors):
        edge = arena.edges[arena.choices[index].edge]
        edge.last_round = search.round
        edge.next_candidate = arena.choices[(index + 1) % survivors].edge
    search.next_candidate = arena.choices[0].edge
