"""The root of a search: its noise, its candidates, and the rounds of Sequential Halving."""

import math

from leafpool_search.compiled import Record, inlined, kernel
from leafpool_search.core.halving import next_round, survivors_after
from leafpool_search.core.improvement import complete_q, transform_q
from leafpool_search.core.pool import NONE
from leafpool_search.core.puct import add_dirichlet_noise
from leafpool_search.ismcts.formulas import keep_best, node_value
from leafpool_search.ismcts.modes import BY_HALVING, BY_VISITS, GUMBEL_COMPLETED_Q, GUMBEL_Q, VISIT
from leafpool_search.ismcts.records import (
    ROUND_CANDIDATES,
    ROUND_SIMULATIONS,
    ROUND_SURVIVORS,
    Arena,
)
from leafpool_search.ismcts.selection import is_given_up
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
            if number == search.winner:
                arm.q = 1.0
            count += 1
        number = edge.next
    complete_q(arena.arms[:count], node_value(search.config, root))
    transform_q(arena.arms[:count], search.config, search.config.gumbel_min_q_range)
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
        arena.edges[arm.source].rank += scale * gumbel_noise(seed, i)
    choose_candidates(arena, search)


@kernel
def choose_candidates(arena: Arena, search: Record) -> None:
    """Start the first round of a stage, for which every root action competes anew."""
    config, arms = search.config, arena.arms[: score_root(arena, search)]
    for i, arm in enumerate(arms):
        edge, choice = arena.edges[arm.source], arena.choices[i]
        edge.last_round = 0
        choice.edge, choice.category = arm.source, edge.category
        choice.score = _score(search, edge, arm)
    kept = min(config.max_root_candidates, len(arms))
    search.tally.root_kept = min(kept, config.budget) if config.selection == BY_HALVING else kept
    search.round, search.trace[:] = 0, 0
    _start_round(arena, search, len(arms), search.tally.root_kept)


@inlined
def _score(search: Record, edge: Record, arm: Record) -> float:
    """Return what candidates are chosen by. In halving it is gumbel + logit + sigma(Q)."""
    if arm.source == search.winner:
        return math.inf
    if is_given_up(edge):
        return -math.inf
    return float(edge.rank + (arm.bonus if search.config.selection == BY_HALVING else 0.0))


@kernel
def halve(arena: Arena, search: Record) -> None:
    """End a round that has left some of the budget, and start the next with the better half."""
    count = 0
    for arm in arena.arms[: score_root(arena, search)]:
        edge, choice = arena.edges[arm.source], arena.choices[count]
        if edge.last_round == search.round:
            choice.edge, choice.score, choice.category = arm.source, _score(search, edge, arm), 0
            count += 1
    search.first_world = next_world(search)  # The next round takes up the pool from here.
    _start_round(arena, search, count, survivors_after(count))


@inlined
def next_world(search: Record) -> int:
    sweep = search.turns // search.sweep_length
    return int((search.first_world + sweep) % search.config.determinizations)


@inlined
def skip_given_up(arena: Arena, search: Record) -> None:
    """Pass the turn on to the next candidate that is not given up, if there is one."""
    number = search.next_candidate
    for skipped in range(search.sweep_length):
        if not is_given_up(arena.edges[number]):
            search.next_candidate, search.turns = number, search.turns + skipped
            return
        number = arena.edges[number].next_candidate


@kernel
def fall_back(search: Record) -> None:
    """Leave halving, and spend the rest of the budget by visits in the same tree."""
    config = search.config
    if config.selection != BY_HALVING:
        return
    search.first_world, search.turns, search.sweep_length = next_world(search), 0, 1
    config.selection, config.tree_noise, search.round_end = BY_VISITS, 0, config.budget
    if config.target == GUMBEL_Q or config.target == GUMBEL_COMPLETED_Q:
        config.target = VISIT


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
    search.turns, search.round_end = 0, spent + simulations
    # The candidates form a ring from the best down, so a remainder goes to the best.
    keep_best(arena.choices, choices, survivors)
    for index in range(survivors):
        edge = arena.edges[arena.choices[index].edge]
        edge.last_round = search.round
        edge.next_candidate = arena.choices[(index + 1) % survivors].edge
    search.next_candidate = arena.choices[0].edge
