"""The kernels that move every search on by one leaf batch: launch, advance by plies, absorb."""

import math

from leafpool_search.compiled import (
    Floats,
    Ints,
    Record,
    Records,
    Words,
    entry_point,
    inlined,
    kernel,
)
from leafpool_search.forest import FREE, READY, WAITING, Answers, begin, count_and_check, resume
from leafpool_search.ismcts import simulation, table, tree
from leafpool_search.ismcts.memory import NO_FAILURE, NODES, PAGES, PLIES, Arena, Waiting, Walk
from leafpool_search.ismcts.modes import BY_HALVING
from leafpool_search.ismcts.prefetch import prefetch
from leafpool_search.ismcts.root import halve, open_root
from leafpool_search.ismcts.simulation import NEEDS_EVALUATION
from leafpool_search.ismcts.streams import CHANCE_EVENTS, WORLDS
from leafpool_search.noise import draw
from leafpool_search.pool import NONE, give_back, take
from leafpool_search.views import DEAL, REVEAL, STAY, Views

LOOK_AHEAD = 3  # plies between the stages of prefetching


@entry_point
def plant(
    arena: Arena, searches: Records, rows: Ints, seeds: Words, configs: Records, hidden: bool
) -> None:
    """Start the records `rows`, which are zero, and give each a slot for its root."""
    for i, row in enumerate(rows):
        search = searches[row]
        begin(search, seeds[i])
        search.config = configs[i]
        search.opening = (REVEAL if search.config.fixed_hidden else DEAL) if hidden else STAY
        search.root = _keep_slot(arena, search)


@kernel
def _keep_slot(arena: Arena, search: Record) -> int:
    search.kept_chain = number = take(arena.ply_pool, search.kept_chain)
    arena.taken[PLIES] += 1
    return number


@entry_point
def uproot(arena: Arena, searches: Records, rows: Ints) -> None:
    for row in rows:
        search = searches[row]
        number = search.node_chain
        while number != NONE:
            table.remove(arena.buckets, arena.nodes, number)
            number = arena.node_pool[number]
        arena.taken[NODES] -= give_back(arena.node_pool, search.node_chain)
        arena.taken[PAGES] -= give_back(arena.page_pool, search.page_chain)
        arena.taken[PLIES] -= give_back(arena.ply_pool, search.batch_chain)
        arena.taken[PLIES] -= give_back(arena.ply_pool, search.kept_chain)
        search.phase, search.failure = FREE, NO_FAILURE


@entry_point
def launch(
    arena: Arena, searches: Records, first_row: int, limit: int, ceiling: int, walk: Walk
) -> tuple[int, int]:
    """Start a batch of simulations in each ready search, from `first_row` on and round.

    Returns the number of steps, and the row of the search that did not fit, or -1.
    """
    count = 0
    for turn in range(len(searches)):
        row = (first_row + turn) % len(searches)
        search = searches[row]
        if search.phase != READY:
            continue
        at_root = search.root_node == NONE
        width = 1 if at_root else min(search.config.width, search.round_end - search.simulations)
        if count + width > (limit if count else ceiling):
            return count, row
        search.phase = WAITING
        for _ in range(width):
            walk.plies[count] = number = tree.new_ply(arena, search, row)
            ply, step = arena.plies[number], walk.steps[count]
            step.parent, step.action, step.child = search.root, STAY, search.root
            if not at_root:
                _start_simulation(arena, search, ply, step)
            ply.slot = step.child
            count += 1
    return count, -1


@inlined
def _start_simulation(arena: Arena, search: Record, ply: Record, step: Record) -> None:
    """Give a simulation its seed, its candidate and its world. `step` stays at the root so far."""
    config = search.config
    sweep = (search.simulations - search.round_start) // search.sweep_length
    world = 0 if config.fixed_hidden else (search.first_world + sweep) % config.determinizations
    ply.seed = draw(draw(search.seed, CHANCE_EVENTS), search.simulations + 0)
    search.simulations += 1
    if config.selection == BY_HALVING:
        ply.edge = search.next_candidate
        search.next_candidate = arena.edges[ply.edge].next_candidate
    if search.opening == STAY:
        return
    slot = ply.slot
    if config.reuse_root_states:
        slot = search.kept_chain
        while slot != search.root and arena.plies[slot].world != world:
            slot = arena.ply_pool[slot]
        if slot != search.root:
            step.parent = step.child = slot
            return
        slot = _keep_slot(arena, search)
        arena.plies[slot].world = world
    step.seed, step.action, step.child = (
        draw(draw(search.seed, WORLDS), world),
        search.opening,
        slot,
    )
    search.tally.worlds_dealt += 1


@entry_point
def advance(arena: Arena, searches: Records, walk: Walk, views: Views, waiting: Waiting) -> int:
    """Show each simulation its view. Returns how many go on; their steps are now the walk."""
    for i, view in enumerate(views.rows):
        simulation.observe(arena, arena.plies[walk.plies[i]], view)
    going = 0
    for i, view in enumerate(views.rows):
        _look_ahead(arena, walk.plies[i : len(views.rows)])
        number = walk.plies[i]
        ply = arena.plies[number]
        search = searches[ply.row]
        options = views.options[view.first_option : view.first_option + view.option_count]
        if search.root_node == NONE:
            simulation.make_root(arena, search, ply, options)
            search.failed |= len(options) == 0
            choices = 0 if search.failed else NEEDS_EVALUATION
        elif ply.depth == 0:
            choices = simulation.leave_root(arena, search, ply, options)
        else:
            choices = simulation.arrive(arena, search, ply, view, options)
            if choices <= 0:
                simulation.note_depth(search, ply)
        if choices > 0:
            walk.plies[going] = simulation.go_on(arena, search, number, choices, walk.steps[going])
            going += 1
        elif choices == NEEDS_EVALUATION:
            simulation.request_evaluation(arena, search, ply, options, waiting)
    return going


@inlined
def _look_ahead(arena: Arena, coming: Ints) -> None:
    """Prefetch the bucket of a ply that is far off, the node of a nearer one, then the edges."""
    if len(coming) > 3 * LOOK_AHEAD:
        buckets, plies = arena.buckets, arena.plies
        far, middle = plies[coming[3 * LOOK_AHEAD]], plies[coming[2 * LOOK_AHEAD]]
        near = plies[coming[LOOK_AHEAD]]
        prefetch(buckets, table.bucket_of(buckets, far.row, far.key))
        prefetch(arena.nodes, buckets[table.bucket_of(buckets, middle.row, middle.key)])
        node = arena.nodes[table.find(buckets, arena.nodes, near.row, near.key)]
        for edge in range(node.first_edge, node.first_edge + 4):
            prefetch(arena.edges, edge)


@entry_point
def absorb(
    arena: Arena,
    searches: Records,
    rows: Ints,
    edges: Ints,
    answers: Answers,
    auxiliary: Floats,
) -> None:
    """Store the network's answers. `auxiliary` is empty if it has no such head."""
    count_and_check(searches, rows, answers)
    offsets, logits, values, _ = answers
    for i, row in enumerate(rows):
        search, start, end = searches[row], offsets[i], offsets[i + 1]
        search.pending -= 1
        node = arena.nodes[arena.edges[edges[start]].node]
        node.value, node.auxiliary = min(max(values[i], -1.0), 1.0), math.nan
        if len(auxiliary) > 0 and search.config.auxiliary_weight > 0:
            search.failed |= not math.isfinite(auxiliary[i])
            node.auxiliary = min(max(auxiliary[i], -1.0), 1.0)
        if not search.failed:
            tree.store_logits(arena.edges, search, edges[start:end], logits[start:end])
            if search.config.tree_noise > 0 and search.round > 0:
                tree.add_tree_noise(arena.edges, search, node)


@entry_point
def end_batches(arena: Arena, searches: Records) -> None:
    """Move on each search whose batch has no evaluation to wait for."""
    for search in searches:
        if search.phase == WAITING and search.pending == 0:
            search.failed |= search.failure != NO_FAILURE
            if not search.failed:
                _back_up_batch(arena, search)
                if search.round == 0:
                    open_root(arena, search)
                elif search.simulations == search.round_end < search.config.budget:
                    halve(arena, search)
            arena.taken[PLIES] -= give_back(arena.ply_pool, search.batch_chain)
            search.batch_chain = NONE
            resume(search, search.simulations == search.config.budget)


@kernel
def _back_up_batch(arena: Arena, search: Record) -> None:
    number, had_leaves = search.batch_chain, False
    while number != NONE:
        if arena.plies[number].waiting:
            simulation.end_at_node(arena, search, arena.plies[number])
            had_leaves = True
        number = arena.ply_pool[number]
    search.tally.leaf_batches += had_leaves
    search.tally.leaf_unique = search.stops.new_node + search.stops.new_action
    search.tally.leaf_collisions = search.collisions = search.stops.collision
