"""The root of a search: its noise, its candidates, and the rounds of Sequential Halving."""

import math

from leafpool_search.compiled import Record, Records, inlined, kernel
from leafpool_search.core.halving import next_round, survivors_after
from leafpool_search.core.improvement import complete_q, transform_q
from leafpool_search.core.pool import NONE
from leafpool_search.core.puct import add_dirichlet_noise
from leafpool_search.ismcts.formulas import descent_bonus, keep_best, node_value
from leafpool_search.ismcts.modes import (
    BY_DESCENT,
    BY_HALVING,
    BY_VISITS,
    GUMBEL_COMPLETED_Q,
    GUMBEL_Q,
    VISIT,
)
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
ROUNDING = 1e-9
TREE_BATCHES = 8  # A tree grows only between leaf batches, so it needs about this many.


@kernel
def score_root(arena: Arena, search: Record) -> int:
    """Fill an arm for each distinct root action, free of noise, and return their number."""
    root, config = arena.nodes[search.root_node], search.config
    count, number = 0, root.first_edge
    while number != NONE:
        edge, arm = arena.edges[number], arena.arms[count]
        if edge.merged_into == number:
            arm.source, arm.logit, arm.prior = number, edge.logit, math.exp(edge.logit)
            arm.visits, arm.q = (
                edge.visits,
                edge.value_sum / edge.weight_sum if edge.visits else 0.0,
            )
            if number == search.winner:
                arm.q = 1.0
            count += 1
        number = edge.next
    complete_q(arena.arms[:count], node_value(config, root))
    if config.selection != BY_DESCENT:
        transform_q(arena.arms[:count], config, config.gumbel_min_q_range)
    elif search.follows_policy:
        descent_bonus(arena.arms[:count], config.step_size, config.magnet_temperature)
    else:
        descent_bonus(arena.arms[:count], 1 / config.q_temperature, 0.0)
    return count


@kernel
def open_root(arena: Arena, search: Record) -> None:
    """Draw the noise of a root that has just been evaluated, and start its first round."""
    config = search.config
    arms = arena.arms[: score_root(arena, search)]
    if config.selection == BY_DESCENT:
        _open_descent(arena, search, arms)
    if config.dirichlet_fraction > 0:
        stream = draw(search.seed, DIRICHLET)
        add_dirichlet_noise(arms, stream, config.dirichlet_alpha, config.dirichlet_fraction)
        for arm in arms:
            set_rank(arena.edges[arm.source], arm.logit)
    scale = config.gumbel_scale if takes_turns(config) else TIE_BREAK
    seed = draw(search.seed, ROOT_GUMBEL)
    for i, arm in enumerate(arms):
        arena.edges[arm.source].rank += scale * gumbel_noise(seed, i)
    choose_candidates(arena, search)


@inlined
def takes_turns(config: Record) -> bool:
    """Return whether the root's candidates get their simulations in turn, and not by PUCT."""
    return bool(config.selection == BY_HALVING or config.selection == BY_DESCENT)


@kernel
def _open_descent(arena: Arena, search: Record, arms: Records) -> None:
    """Decide whether there is a policy to follow, which neither `uniform` nor `playouts` has.

    One step from uniform play is still nearly random, so a tree search then finds the Q values.
    """
    edges, root = arena.edges, arena.nodes[search.root_node]
    is_uniform, first = root.value == 0, arms[0].prior / edges[arms[0].source].copies
    for arm in arms:  # Merged actions have the sum of their priors.
        is_uniform &= abs(arm.prior / edges[arm.source].copies - first) < ROUNDING * first
    search.follows_policy, config = not (is_uniform or search.plays_out), search.config
    if not search.follows_policy:
        config.width = min(config.width, max(TREE_BATCHES, config.budget // TREE_BATCHES))
    if is_uniform:
        config.value_weight = 0  # Its zeros would halve the progress, and not a payoff.
        # Where the root's ply has progress, looking deeper mostly teaches the opponent the cards.
        if not math.isnan(arena.plies[search.batch_chain].progress):
            config.max_depth = 1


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
    search.tally.root_kept = min(kept, config.budget) if takes_turns(config) else kept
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
    simulations, search.sweep_length = budget + 0, survivors if takes_turns(search.config) else 1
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
