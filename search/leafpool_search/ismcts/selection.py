"""Which action a simulation takes in the world that it is in."""

import math

import numpy as np

from leafpool_search.compiled import Record, Records, inlined
from leafpool_search.core.improvement import mixed_value
from leafpool_search.core.pool import NONE
from leafpool_search.ismcts.formulas import node_value
from leafpool_search.ismcts.records import MAX_REFUSALS, Arena
from leafpool_search.ismcts.tree import find_edge, first_sight
from leafpool_search.noise import unit_interval


@inlined
def is_given_up(edge: Record) -> bool:
    return bool(edge.refusals >= MAX_REFUSALS and edge.visits == 0)


@inlined
def list_choices(
    edges: Records, choices: Records, search: Record, node: Record, options: Records
) -> tuple[int, bool]:
    """Fill a choice for each edge among `options`. Return their number, and whether all exist."""
    search.mark += 1
    count, all_known, guess = 0, True, node.first_edge
    for option in options:
        number = find_edge(edges, node, option.key, guess)
        if number == NONE:
            all_known = False
            continue
        guess, number = edges[number].next, edges[number].merged_into
        if first_sight(search, edges[number]):
            choice = choices[count]
            choice.edge, choice.score = number, edges[number].rank
            choice.action, choice.category = option.action, option.category
            count += 1
    return count, all_known


@inlined
def keep_root_candidates(edges: Records, choices: Records, count: int, wanted: int) -> int:
    """Keep the choice of the edge `wanted`, or if that is NONE those of all candidates."""
    kept = 0
    for i in range(count):
        number = choices[i].edge
        is_candidate = edges[number].last_round > 0 and not is_given_up(edges[number])
        if number == wanted or (wanted == NONE and is_candidate):
            choices[kept] = choices[i]
            kept += 1
    return kept


@inlined
def prior_sum_of(arena: Arena, count: int) -> float:
    total = 0.0
    for choice in arena.choices[:count]:
        total += arena.edges[choice.edge].prior
    return total


@inlined
def sample_prior(arena: Arena, ply: Record, count: int) -> int:
    """Return the index of one of the first `count` choices, drawn from the network's policy."""
    left = unit_interval(ply.seed) * prior_sum_of(arena, count)
    for index in range(count - 1):
        left -= arena.edges[arena.choices[index].edge].prior
        if left < 0:
            return index
    return count - 1


@inlined
def select_puct(arena: Arena, config: Record, ply: Record, count: int) -> int:
    """Return the index of the best of the first `count` choices, and count each as offered.

    An action that is legal in few worlds is judged against the times that it was on offer, not
    against all visits of the node. An unvisited one has the mixed value.
    """
    prior_sum, all_visited = 0.0, True
    for i in range(count):
        edge = arena.edges[arena.choices[i].edge]
        edge.offers += 1
        prior_sum += edge.prior
        all_visited &= edge.visits > 0
    if count == 1:
        return 0
    unvisited_q = 0.0 if all_visited else _mixed_value(arena, config, arena.nodes[ply.node], count)

    # Ties go to the first from a random index on, so that equal priors favour no action.
    index = np.int64(((ply.seed & np.uint64(0xFFFFFFFF)) * np.uint64(count)) >> np.uint64(32))
    best, best_score, exploration = 0, -math.inf, config.c_puct / prior_sum
    for _ in range(count):
        edge = arena.edges[arena.choices[index].edge]
        tries = edge.visits + edge.in_flight
        score = edge.value_sum / edge.visits if edge.visits > 0 else unvisited_q
        if edge.in_flight > 0:
            score -= config.virtual_loss * edge.in_flight / tries
        score += exploration * edge.prior * math.sqrt(edge.offers) / (1 + tries)
        if score > best_score:
            best, best_score = int(index), score
        index = index + 1 if index + 1 < count else np.int64(0)
    return best


@inlined
def _mixed_value(arena: Arena, config: Record, node: Record, count: int) -> float:
    arms = arena.arms[:count]
    for i, arm in enumerate(arms):
        edge = arena.edges[arena.choices[i].edge]
        arm.prior, arm.visits, arm.q = edge.prior, edge.visits, edge.value_sum / max(edge.visits, 1)
    return mixed_value(arms, node_value(config, node))
