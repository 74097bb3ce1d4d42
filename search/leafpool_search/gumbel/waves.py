"""The kernels that move every search on by one wave: descend, expand, absorb."""

from leafpool_search.compiled import Ints, Record, Records, Words, brief, entry_point, inlined
from leafpool_search.forest import FREE, READY, WAITING, Answers, begin, count_and_check, resume
from leafpool_search.gumbel import tree
from leafpool_search.gumbel.proof import prove
from leafpool_search.gumbel.selection import (
    choose_candidates,
    places_in_sweep,
    select_at_root,
    select_below_root,
)
from leafpool_search.gumbel.tree import NEW, OPEN, PENDING, TERMINAL, WHOLE_SWEEP, Arena
from leafpool_search.pool import NONE, give_back
from leafpool_search.views import STAY


@brief
def plant(
    arena: Arena, searches: Records, rows: Ints, seeds: Words, configs: Records, roots: Ints
) -> None:
    for i, row in enumerate(rows):
        search = searches[row]
        begin(search, seeds[i])
        search.config = configs[i]
        search.block_chain = search.page_chain = NONE
        search.kept_depth = search.node_count = search.next_edge = search.page_end = 0
        roots[i] = search.root = tree.new_node(arena, search)


@entry_point
def uproot(arena: Arena, searches: Records, rows: Ints, roots: Ints) -> tuple[int, int]:
    """Returns the pages that the searches held, and the sum of their budgets."""
    pages = budgets = 0
    for i, row in enumerate(rows):
        search = searches[row]
        give_back(arena.block_pool, search.block_chain)
        pages += give_back(arena.page_pool, search.page_chain)
        budgets += search.config.budget
        roots[i] = search.root
        search.phase = FREE
    return pages, budgets


@entry_point
def descend(
    arena: Arena,
    searches: Records,
    first_row: int,
    limit: int,
    ceiling: int,
    steps: Records,
    rows: Ints,
) -> tuple[int, bool, int]:
    """Start a wave of simulations in each ready search, from `first_row` on and round.

    Writes the steps that they need, and the row of each one's search. Returns the number of
    steps, whether a search did not fit, and the row to begin with next time.
    """
    count = 0
    for turn in range(len(searches)):
        row = (first_row + turn) % len(searches)
        search = searches[row]
        if search.phase != READY:
            continue
        at_root = arena.nodes[search.root].status == NEW
        width = 1 if at_root else _wave_width(search)
        if count + width > (limit if count else ceiling):
            return count, True, row
        search.phase = WAITING
        for _ in range(width):
            leaf = search.root if at_root else _simulate(arena, search)
            if leaf != NONE:
                node, step = arena.nodes[leaf], steps[count]
                node.status = PENDING
                search.pending += 1
                rows[count], step.child = row, leaf
                step.parent = leaf if at_root else node.parent
                step.action = STAY if at_root else arena.edges[node.edge].action
                count += 1
        _resume(search)
    return count, False, 0


@inlined
def _wave_width(search: Record) -> int:
    config = search.config
    width: int = config.width
    if width == WHOLE_SWEEP:
        # Each simulation of a sweep has a subtree to itself, and which subtrees those are
        # depends only on earlier sweeps. So they can wait together and change nothing.
        return places_in_sweep(search)
    return min(width, int(config.budget - search.simulations))


@inlined
def _simulate(arena: Arena, search: Record) -> int:
    """Walk down from the root. Returns the new leaf, or `NONE` if no step is needed."""
    nodes, config = arena.nodes, search.config
    number, depth = select_at_root(arena, search), 1
    nodes[number].in_flight += 1
    while nodes[number].status == OPEN and not nodes[number].verdict and depth < config.max_depth:
        number, depth = select_below_root(arena, search, number), depth + 1
        nodes[number].in_flight += 1
    search.simulations += 1
    search.max_depth = max(search.max_depth, depth)

    if nodes[number].status == NEW:
        return number
    if nodes[number].status == PENDING:
        search.collisions += 1
    else:
        tree.back_up(nodes, number, 1)
    return NONE


@entry_point
def expand(
    arena: Arena,
    searches: Records,
    steps: Records,
    rows: Ints,
    observations: Records,
    legal: Ints,
    leaves: Ints,
    offsets: Ints,
) -> tuple[int, int, int]:
    """Back up the finished games among `steps`, and give the other nodes their edges.

    Those are the wave's `leaves`. Their searches move to the front of `rows`, and `offsets` marks
    their part of `legal`. Counts them, their actions, and the pages that they took.
    """
    count = pages = 0
    offsets[0] = 0
    for i, observation in enumerate(observations):
        row, number = rows[i], steps[i].child
        search, node = searches[row], arena.nodes[number]
        node.mover = observation.mover
        if observation.action_count == 0:
            node.status, node.raw_value = TERMINAL, observation.value
            tree.back_up(arena.nodes, number, node.in_flight)
            if search.config.prove:
                prove(arena.nodes, number)
            search.pending -= 1
            _resume(search)
        else:
            end = observation.first_action + observation.action_count
            actions = legal[observation.first_action : end]
            pages += tree.add_edges(arena, search, node, actions)
            rows[count], leaves[count] = row, number
            count += 1
            offsets[count] = end
    return count, offsets[count], pages


@entry_point
def absorb(arena: Arena, searches: Records, rows: Ints, leaves: Ints, answers: Answers) -> None:
    """Store the network's answers, and back up each simulation that waited for one."""
    count_and_check(searches, rows, answers)
    offsets, logits, values, _ = answers
    for i, number in enumerate(leaves):
        search, node = searches[rows[i]], arena.nodes[number]
        if not search.failed:
            tree.open_node(arena.edges, node, logits[offsets[i] : offsets[i + 1]], values[i])
            if number == search.root:
                choose_candidates(arena, search)
            else:
                tree.back_up(arena.nodes, number, node.in_flight)
        search.pending -= 1
        _resume(search)


@inlined
def _resume(search: Record) -> None:
    resume(search, search.simulations == search.config.budget)
