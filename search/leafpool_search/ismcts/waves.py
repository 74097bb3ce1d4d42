"""The kernels that move every search on by one leaf batch: launch, advance by plies, absorb."""

import math

from leafpool_search.compiled import (
    Floats,
    Ints,
    Record,
    Records,
    entry_point,
    inlined,
    kernel,
)
from leafpool_search.core.life_cycle import (
    DONE,
    NOBODY,
    READY,
    WAITING,
    Answers,
    count_and_check,
    is_spent,
    resume,
)
from leafpool_search.core.pool import NONE, give_back
from leafpool_search.core.shares import Quotas, choose
from leafpool_search.core.views import STAY, Views
from leafpool_search.ismcts import beliefs, simulation, table, tree
from leafpool_search.ismcts.modes import ERROR, MARKED_FALLBACK
from leafpool_search.ismcts.records import NO_FAILURE, PLIES, Arena, Waiting, Walk
from leafpool_search.ismcts.root import (
    fall_back,
    halve,
    next_world,
    open_root,
    skip_given_up,
    takes_turns,
)
from leafpool_search.ismcts.simulation import NEEDS_EVALUATION
from leafpool_search.ismcts.streams import CHANCE_EVENTS
from leafpool_search.noise import draw
from leafpool_search.prefetch import prefetch

LOOK_AHEAD = 3  # plies between the stages of prefetching


@entry_point
def launch(
    arena: Arena,
    searches: Records,
    quotas: Quotas,
    cursors: Ints,
    limit: int,
    lone_limit: int,
    walk: Walk,
    rows: Ints,
) -> tuple[int, int, bool]:
    """Start a batch of simulations in each search that is chosen, and list those in `rows`.

    Return the number of steps and of searches, and whether some search is at its start.
    """
    count, chosen = 0, choose(searches, quotas, cursors, limit, lone_limit, rows)
    some_new = False
    for i, row in enumerate(rows[:chosen]):
        _prefetch_search(arena, searches, rows[i + 1 : chosen])
        search = searches[row]
        search.phase = WAITING
        some_new |= search.root_node == NONE
        if search.paused:
            count = _unpause(arena, search, walk, count)
            continue
        for _ in range(search.width):
            walk.plies[count] = number = tree.new_ply(arena, search, row + 0)
            ply, step = arena.plies[number], walk.steps[count]
            step.parent, step.action, step.child = search.root, STAY, search.root
            if search.root_node != NONE:
                _start_simulation(arena, search, ply, step)
            ply.slot = step.child
            count += 1
    return count, chosen, some_new


@kernel
def _unpause(arena: Arena, search: Record, walk: Walk, count: int) -> int:
    """Add a step for each simulation that has paused, and return the new number of steps."""
    search.simulations, search.paused = search.simulations + search.paused, 0
    number = search.batch_chain
    while number != NONE:
        ply = arena.plies[number]
        if ply.waiting:
            ply.waiting, walk.plies[count] = False, number
            beliefs.stay(ply, walk.steps[count])
            count += 1
        number = arena.ply_pool[number]
    return count


@inlined
def _prefetch_search(arena: Arena, searches: Records, coming: Ints) -> None:
    """Prefetch the record of a search that comes later, and the next one's first candidate."""
    if len(coming) > 1:
        prefetch(searches, coming[1])
        prefetch(arena.edges, searches[coming[0]].next_candidate)


@inlined
def _start_simulation(arena: Arena, search: Record, ply: Record, step: Record) -> None:
    """Give a simulation its seed, its candidate and its world."""
    if takes_turns(search.config):
        if search.fallback != NO_FAILURE:
            skip_given_up(arena, search)
        ply.edge = search.next_candidate
        search.next_candidate = arena.edges[ply.edge].next_candidate
    number = search.earlier_simulations + search.simulations
    ply.seed = draw(draw(search.seed, CHANCE_EVENTS), number + 0)
    world = next_world(search)
    search.tally.worlds_dealt += tree.open_world(arena, search, world, ply.slot + 0, step)
    search.simulations += 1
    search.turns += 1


@entry_point
def advance(arena: Arena, searches: Records, walk: Walk, views: Views, waiting: Waiting) -> int:
    """Show each simulation its view, and return how many go on. Their steps replace `walk`."""
    for i, view in enumerate(views.rows):
        prefetch(arena.plies, walk.plies[min(i + 3 * LOOK_AHEAD, len(views.rows) - 1)])
        simulation.observe(arena, arena.plies[walk.plies[i]], view)
    going = 0
    for i, view in enumerate(views.rows):
        _look_ahead(arena, searches, walk.plies[i : len(views.rows)])
        number = walk.plies[i]
        ply = arena.plies[number]
        search = searches[ply.row]
        options = arena.options[: view.action_count]
        tree.list_options(views, view.first_action + 0, options)
        if search.root_node == NONE:
            simulation.make_root(arena, search, ply, options)
            search.failed |= len(options) == 0
            choices = 0 if search.failed else NEEDS_EVALUATION
        elif beliefs.is_looking_back(search, ply):
            choices = beliefs.weigh(arena, search, ply, view, options)
            if choices > 0:
                step = walk.steps[going]
                walk.plies[going] = beliefs.step_back(arena, search, number + 0, view, step)
                going += 1
                continue
        elif ply.depth == 0:
            choices = simulation.leave_root(arena, search, ply, options)
        else:
            choices = simulation.arrive(arena, search, ply, view, options)
            if choices <= 0 and not (ply.waiting and search.follows_policy):
                simulation.note_depth(search, ply)
        if choices > 0:
            walk.plies[going] = simulation.go_on(arena, search, number, choices, walk.steps[going])
            going += 1
        elif choices == NEEDS_EVALUATION:
            simulation.request_evaluation(arena, search, ply, options, waiting)
    return going


@inlined
def _look_ahead(arena: Arena, searches: Records, coming: Ints) -> None:
    """Prefetch the bucket of a ply that is far off, the node of a nearer one, then the edges."""
    if len(coming) > 3 * LOOK_AHEAD:
        buckets, plies = arena.buckets, arena.plies
        far, middle = plies[coming[3 * LOOK_AHEAD]], plies[coming[2 * LOOK_AHEAD]]
        near = plies[coming[LOOK_AHEAD]]
        if far.row != plies[coming[3 * LOOK_AHEAD - 1]].row:
            prefetch(searches, far.row)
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
        if i + 2 * LOOK_AHEAD < len(rows):
            for edge in edges[offsets[i + 2 * LOOK_AHEAD] : offsets[i + 2 * LOOK_AHEAD + 1]]:
                prefetch(arena.edges, edge)
            prefetch(arena.nodes, arena.edges[edges[offsets[i + LOOK_AHEAD]]].node)
        if row == NOBODY:
            continue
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
def end_batches(arena: Arena, searches: Records, rows: Ints) -> bool:
    """Move on those of these searches that wait for nothing, and return whether any is done."""
    some_done = False
    for row in rows:
        if row == NOBODY or searches[row].phase != WAITING or searches[row].pending:
            continue
        search = searches[row]
        config, refused = search.config, search.fallback != NO_FAILURE
        search.failed |= refused and config.fallback_policy == ERROR
        if not search.failed:
            _back_up_batch(arena, search)
            if search.paused:
                search.phase, search.width = READY, search.paused
                search.simulations -= search.paused
                continue
            if refused and config.fallback_policy == MARKED_FALLBACK:
                fall_back(search)
            if search.round == 0:
                open_root(arena, search)
            elif search.simulations == search.round_end and not is_spent(search):
                halve(arena, search)
            search.has_answer |= search.simulations >= min(search.tally.root_kept, config.budget)
        search.units[PLIES] -= give_back(arena.ply_pool, search.batch_chain, NONE)
        search.batch_chain = NONE
        search.width = min(search.config.width, search.round_end - search.simulations)
        resume(search)
        some_done |= search.phase == DONE
    return some_done


@kernel
def _back_up_batch(arena: Arena, search: Record) -> None:
    """End the simulations that waited, or if they follow the policy count them as paused."""
    number, had_leaves = search.batch_chain, False
    while number != NONE:
        if arena.plies[number].waiting:
            if search.follows_policy:
                search.paused += 1
            else:
                simulation.end_at_node(arena, search, arena.plies[number])
            had_leaves = True
        number = arena.ply_pool[number]
    waits = search.pauses if search.follows_policy else search.stops
    search.tally.leaf_batches += had_leaves
    search.tally.leaf_unique = waits.new_node + waits.new_action
    search.collisions = search.tally.leaf_collisions = waits.collision
    search.max_depth = search.tally.max_depth
