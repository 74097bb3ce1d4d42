"""One ply of one simulation: it comes to a state, and goes on, ends, or waits for the network."""

import math

from leafpool_search.compiled import Record, Records, inlined, kernel
from leafpool_search.core.pool import NONE
from leafpool_search.core.views import BY_PATH
from leafpool_search.ismcts import tree
from leafpool_search.ismcts.formulas import keep_best, leaf_value
from leafpool_search.ismcts.records import (
    MAX_REFUSALS,
    NO_FAILURE,
    ROOT_ACTION_MISSING,
    ROOT_STEP_REFUSED,
    ROUND_DEPTH,
    Arena,
    Waiting,
)
from leafpool_search.ismcts.root import takes_turns
from leafpool_search.ismcts.selection import (
    keep_root_candidates,
    list_choices,
    sample_prior,
    select_puct,
)
from leafpool_search.noise import draw

NEEDS_EVALUATION = -1  # in place of a number of choices
NEXT_PLY, NEXT_STEP = range(2)  # the streams of a ply's seed


@inlined
def observe(arena: Arena, ply: Record, view: Record) -> None:
    """Record what the mover sees. A node's key is made of that and of who the mover is."""
    key = view.key
    if key == BY_PATH and ply.above != NONE:
        above = arena.plies[ply.above]
        key = above.key ^ draw(arena.edges[above.edge].key, NEXT_PLY)
    ply.key, ply.mover, ply.progress = draw(key, view.mover + 0), view.mover, view.progress


@kernel
def make_root(arena: Arena, search: Record, ply: Record, options: Records) -> None:
    """Make the root's node from the request's own state, which no simulation looks at again."""
    search.root_node = ply.node = tree.node_of(arena, search, ply)
    search.root_mover, search.tally.root_legal = ply.mover, len(options)
    node = arena.nodes[ply.node]
    for option in options:
        first = tree.find_edge(arena.edges, node, option.key, node.first_edge)
        edge = arena.edges[tree.new_edge(arena, search, ply.node, option.key)]
        edge.action, edge.category = option.action, option.category
        if first != NONE:
            edge.merged_into = first
        arena.edges[edge.merged_into].copies += 1


@inlined
def request_evaluation(
    arena: Arena, search: Record, ply: Record, options: Records, waiting: Waiting
) -> None:
    """Make the state of `ply` a leaf of the wave, and give its node the edges that it lacks."""
    leaf, node = waiting.found[0], arena.nodes[ply.node]
    end, guess = waiting.offsets[leaf], node.first_edge
    for option in options:
        number = tree.find_edge(arena.edges, node, option.key, guess)
        if number == NONE:
            number = tree.new_edge(arena, search, ply.node, option.key)
        waiting.actions[end], waiting.edges[end] = option.action, arena.edges[number].merged_into
        end, guess = end + 1, arena.edges[number].next
    waiting.rows[leaf], waiting.slots[leaf], waiting.offsets[leaf + 1] = ply.row, ply.slot, end
    waiting.found[0] += 1
    search.pending += 1


@inlined
def leave_root(arena: Arena, search: Record, ply: Record, options: Records) -> int:
    """Return the number of a simulation's choices at the root.

    Actions that only its world offers are ignored.
    """
    ply.node, ply.first_progress = search.root_node, ply.progress
    tree.note_progress(arena.nodes[ply.node], ply.progress)
    count, _ = list_choices(arena.edges, arena.choices, search, arena.nodes[ply.node], options)
    count = keep_root_candidates(arena.edges, arena.choices, count, ply.edge)
    if count == 0:
        search.stops.step_refused += 1
        if ply.edge != NONE:
            _note_refusal(search, arena.edges[ply.edge], ROOT_ACTION_MISSING)
    return count


@kernel
def _note_refusal(search: Record, edge: Record, reason: int) -> None:
    """Count a simulation that could not play its root action. It says nothing of that one's Q."""
    edge.refusals = min(edge.refusals + 1, MAX_REFUSALS)
    if takes_turns(search.config) and search.fallback == NO_FAILURE:
        search.fallback = reason


@inlined
def arrive(arena: Arena, search: Record, ply: Record, view: Record, options: Records) -> int:
    """Return the number of a simulation's choices below the root, or 0 if it ends or waits.

    Return `NEEDS_EVALUATION` if it must request the evaluation itself. A simulation that ends here
    is backed up.
    """
    above, stops = arena.plies[ply.above], search.stops
    if view.refused:
        stops.step_refused += 1
        if ply.depth == 1:
            arena.edges[above.edge].in_flight -= 1
            _note_refusal(search, arena.edges[above.edge], ROOT_STEP_REFUSED)
            return 0
        ply.node, ply.mover, ply.progress = above.node, above.mover, above.progress
        end_at_node(arena, search, ply)
        return 0
    if len(options) == 0:
        stops.terminal += 1
        tree.back_up(arena.edges, arena.plies, ply, float(view.value))
        return 0

    ply.node = tree.node_of(arena, search, ply)
    if _is_on_path(arena.plies, ply):  # first, so that no world can add an action to the root
        stops.repeated_key += 1
        end_at_node(arena, search, ply)
        return 0
    tree.note_progress(arena.nodes[ply.node], ply.progress)
    count = evaluated_choices(arena, search, ply, options)
    if count <= 0:
        return count

    if ply.depth >= search.config.max_depth:
        stops.depth_cap += 1
        end_at_node(arena, search, ply)
        return 0
    if count > search.config.max_candidates:
        count = keep_best(arena.choices, count, search.config.max_candidates + 0)
    search.tally.inner_selections += 1
    search.tally.inner_legal += len(options)
    search.tally.inner_kept += count
    return count


@inlined
def evaluated_choices(arena: Arena, search: Record, ply: Record, options: Records) -> int:
    """Return the number of choices at the ply's node, or else make it wait as `arrive` does."""
    node, stops = arena.nodes[ply.node], search.pauses if search.follows_policy else search.stops
    count, all_known = list_choices(arena.edges, arena.choices, search, node, options)
    if not all_known:
        stops.new_node += node.first_edge == NONE
        stops.new_action += node.first_edge != NONE
        ply.waiting = True
        return NEEDS_EVALUATION
    for i in range(count):
        ply.waiting |= math.isnan(arena.edges[arena.choices[i].edge].logit)
    stops.collision += ply.waiting
    return 0 if ply.waiting else count


@inlined
def _is_on_path(plies: Records, ply: Record) -> bool:
    number = ply.above
    while number != NONE and plies[number].node != ply.node:
        number = plies[number].above
    return bool(number != NONE)


@inlined
def go_on(arena: Arena, search: Record, number: int, count: int, step: Record) -> int:
    """Take one of the first `count` choices from the ply `number`, and return the ply below."""
    ply = arena.plies[number]
    if search.follows_policy:
        choice = arena.choices[sample_prior(arena, ply, count)]
    else:
        choice = arena.choices[select_puct(arena, search.config, ply, count)]
    ply.edge = choice.edge
    arena.edges[ply.edge].in_flight += 1
    child = tree.new_ply(arena, search, ply.row)
    below = arena.plies[child]
    below.above, below.depth, below.first_progress = number, ply.depth + 1, ply.first_progress
    below.seed, below.weight = draw(ply.seed, NEXT_PLY), ply.weight
    step.parent, step.action, step.child = ply.slot, choice.action, child
    step.seed = draw(ply.seed, NEXT_STEP)
    return child


@kernel
def note_depth(search: Record, ply: Record) -> None:
    """Count a simulation that goes no deeper than `ply`."""
    search.tally.depth_sum += ply.depth
    search.tally.max_depth = max(search.tally.max_depth, ply.depth)
    deepest = search.trace[search.round - 1, ROUND_DEPTH]
    search.trace[search.round - 1, ROUND_DEPTH] = max(deepest, ply.depth)


@kernel
def end_at_node(arena: Arena, search: Record, ply: Record) -> None:
    """Back up the node's evaluation, blended with the progress of this simulation's own world."""
    node, tally = arena.nodes[ply.node], search.tally
    value = leaf_value(search.config, float(node.value), float(ply.progress), float(node.auxiliary))
    tree.back_up(arena.edges, arena.plies, ply, value)
    tally.auxiliary_leaves += not math.isnan(node.auxiliary)
    progress = ply.progress if ply.mover == search.root_mover else -ply.progress
    if not math.isnan(progress - ply.first_progress):
        tally.progress_leaves += 1
        tally.progress_delta_sum += progress - ply.first_progress
