"""Expansion and backup in an information set tree."""

import math

import numpy as np

from leafpool_search.compiled import Floats, Ints, Record, Records, inlined, kernel
from leafpool_search.core.pool import NONE, take
from leafpool_search.core.puct import log_add
from leafpool_search.core.views import STAY, Views
from leafpool_search.ismcts import table
from leafpool_search.ismcts.records import NODES, PAGE_SIZE, PAGES, PLIES, Arena
from leafpool_search.ismcts.streams import TREE_GUMBEL, WORLDS
from leafpool_search.noise import draw, gumbel_noise

MAX_EXPONENT = 300.0  # priors stay positive and finite, and so do their sums


@inlined
def node_of(arena: Arena, search: Record, ply: Record) -> int:
    """Find or make the node that has the key of `ply`."""
    number = table.find(arena.buckets, arena.nodes, ply.row, ply.key)
    if number == NONE:
        search.node_chain = number = take(arena.node_pool, search.node_chain)
        search.units[NODES] += 1
        search.tally.nodes += 1
        node = arena.nodes[number]
        node.key, node.row = ply.key, ply.row
        node.first_edge = node.last_edge = NONE
        node.progress, node.progress_count = math.nan, 0
        table.insert(arena.buckets, arena.nodes, number)
    return number


@inlined
def note_progress(node: Record, progress: float) -> None:
    """Add one world's progress to the node's mean, as its mover cannot tell the worlds apart."""
    if not math.isnan(progress):
        node.progress_count += 1
        mean = node.progress if node.progress_count > 1 else progress
        node.progress = mean + (progress - mean) / node.progress_count


@inlined
def new_edge(arena: Arena, search: Record, node_number: int, key: np.uint64) -> int:
    if search.next_edge % PAGE_SIZE == 0:
        search.page_chain = take(arena.page_pool, search.page_chain)
        search.next_edge = search.page_chain * PAGE_SIZE
        search.units[PAGES] += 1
    number: int = search.next_edge
    search.next_edge += 1
    node, edge = arena.nodes[node_number], arena.edges[number]
    edge.key, edge.node, edge.next, edge.merged_into = key, node_number, NONE, number
    edge.logit, edge.value_sum = math.nan, 0.0
    edge.visits = edge.in_flight = edge.offers = edge.mark = edge.last_round = edge.copies = 0
    edge.refusals, edge.weight_sum = 0, 0.0
    if node.first_edge == NONE:
        node.first_edge = number
    else:
        arena.edges[node.last_edge].next = number
    node.last_edge = number
    return number


@inlined
def find_edge(edges: Records, node: Record, key: np.uint64, guess: int) -> int:
    """Return the edge with `key`, or NONE. Try `guess` first, as worlds mostly share an order."""
    number = guess
    if number == NONE or edges[number].key != key:
        number = node.first_edge
        while number != NONE and edges[number].key != key:
            number = edges[number].next
    return number


@inlined
def new_ply(arena: Arena, search: Record, row: int) -> int:
    search.batch_chain = number = take(arena.ply_pool, search.batch_chain)
    search.units[PLIES] += 1
    ply = arena.plies[number]
    ply.row, ply.slot, ply.waiting = row, number, False
    ply.above = ply.edge = NONE
    ply.depth, ply.weight, ply.weighed = 0, 1.0, False
    return number


@kernel
def keep_slot(arena: Arena, search: Record) -> int:
    """Take a slot that outlasts the batch, for the root or for a world that is reused."""
    search.kept_chain = number = take(arena.ply_pool, search.kept_chain)
    search.units[PLIES] += 1
    return number


@inlined
def open_world(arena: Arena, search: Record, world: int, slot: int, step: Record) -> bool:
    """Make `step` give a world in `slot`, or in a reused one. Return whether it deals the world."""
    step.parent, step.action, step.child = search.root, STAY, search.root
    if search.opening == STAY:
        return False
    world = 0 if search.config.fixed_hidden else world
    if search.config.reuse_root_states and world < search.config.determinizations:
        slot = search.kept_chain
        while slot != search.root and arena.plies[slot].world != world:
            slot = arena.ply_pool[slot]
        if slot != search.root:
            step.parent = step.child = slot
            return False
        slot = keep_slot(arena, search)
        arena.plies[slot].world = world
    step.seed, step.action = draw(draw(search.seed, WORLDS), world), search.opening
    step.child = slot
    return True


@inlined
def list_options(views: Views, first: int, options: Records) -> None:
    for i in range(len(options)):
        option, place = options[i], first + i
        option.action, option.key, option.category = views.actions[place], views.actions[place], 0
        if len(views.labels):
            option.key, option.category = views.labels[place].key, views.labels[place].category


@kernel
def first_sight(search: Record, edge: Record) -> bool:
    """Mark `edge`, and return whether it was unmarked since `search.mark` last went up.

    Equivalent actions share an edge, and this lets a loop handle that edge only once.
    """
    first: bool = edge.mark != search.mark
    edge.mark = search.mark
    return first


@kernel
def set_rank(edge: Record, rank: float) -> None:
    edge.rank = rank
    edge.prior = math.exp(min(max(rank, -MAX_EXPONENT), MAX_EXPONENT))


@kernel
def store_logits(edges: Records, search: Record, numbers: Ints, logits: Floats) -> None:
    """Give the edges of one evaluation their logits, on the scale of the node's earlier ones."""
    search.mark += 1
    for i, number in enumerate(numbers):
        edge, logit = edges[number], float(logits[i])
        edge.rank = logit if first_sight(search, edge) else log_add(edge.rank, logit)
    # Logits mean nothing but their differences, so the likeliest known action keeps its own.
    highest, anchor, shift = -math.inf, -math.inf, 0.0
    for number in numbers:
        edge = edges[number]
        highest = max(highest, edge.rank)
        if edge.logit > anchor:
            anchor, shift = edge.logit, edge.logit - edge.rank
    if anchor == -math.inf:
        shift = -highest
    search.mark += 1
    for number in numbers:
        if first_sight(search, edges[number]):
            edges[number].logit = edges[number].rank + shift
            set_rank(edges[number], edges[number].logit)


@kernel
def add_tree_noise(edges: Records, search: Record, node: Record) -> None:
    """Add Gumbel noise to a node's edges. Each has its own, the same at every evaluation."""
    seed = draw(search.seed, TREE_GUMBEL) ^ node.key
    number = node.first_edge
    while number != NONE:
        edge = edges[number]
        set_rank(edge, edge.logit + search.config.tree_noise * gumbel_noise(seed ^ edge.key, 0))
        number = edge.next


@inlined
def back_up(edges: Records, plies: Records, leaf: Record, value: float) -> None:
    """End the simulation at `leaf`. The value is for its mover, who may have moved many times."""
    number = leaf.above
    while number != NONE:
        ply = plies[number]
        edge = edges[ply.edge]
        edge.value_sum += leaf.weight * (value if ply.mover == leaf.mover else -value)
        edge.weight_sum += leaf.weight
        edge.visits += 1
        edge.in_flight -= 1
        number = ply.above
