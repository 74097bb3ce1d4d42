"""Weighing a world by how likely the opponent's earlier actions were in it.

Before it leaves the root, a simulation steps its world back from decision to decision. At each of
the opponent's, it multiplies its weight by the network's prior of the action that was taken. The
plies of that walk have depths below 0, and each has the simulation's first ply as `above`.
"""

from leafpool_search.compiled import Record, Records, inlined, kernel
from leafpool_search.core.views import REWIND, STAY
from leafpool_search.ismcts import tree
from leafpool_search.ismcts.records import Arena
from leafpool_search.ismcts.selection import prior_sum_of
from leafpool_search.ismcts.simulation import evaluated_choices

NOT_SEEN = -1  # in place of a ply's `taken`
MIN_WEIGHT = 1e-200  # Where the network rules out every world, all count alike.


@inlined
def is_looking_back(search: Record, ply: Record) -> bool:
    unweighed = ply.depth == 0 and not ply.weighed
    return bool(ply.depth < 0 or (unweighed and search.follows_policy and search.has_history))


@kernel
def weigh(arena: Arena, search: Record, ply: Record, view: Record, options: Records) -> int:
    """Count the decision at `ply` in its world's weight. Return 1, or wait as `arrive` does."""
    if ply.depth == 0 or len(options) < 2 or ply.mover == search.root_mover:
        return 1
    if ply.taken == NOT_SEEN:  # The view that follows a wait no longer tells it.
        ply.taken = view.taken
    ply.node = tree.node_of(arena, search, ply)
    count = evaluated_choices(arena, search, ply, options)
    if count <= 0:
        return count
    node, first = arena.nodes[ply.node], arena.plies[ply.above]
    for option in options:
        if option.action == ply.taken:
            edge = arena.edges[tree.find_edge(arena.edges, node, option.key, node.first_edge)]
            likelihood = edge.prior / prior_sum_of(arena, count)
            first.weight = max(first.weight * likelihood, MIN_WEIGHT)
    return 1


@kernel
def step_back(arena: Arena, search: Record, number: int, view: Record, step: Record) -> int:
    """Go to the decision before the ply `number`, or return to the root. Return the next ply."""
    ply = arena.plies[number]
    first = number if ply.depth == 0 else ply.above + 0
    if view.action_count == 0 or -ply.depth >= search.config.max_depth:
        arena.plies[first].weighed = True
        stay(arena.plies[first], step)
        return first
    child = tree.new_ply(arena, search, ply.row) + 0
    earlier = arena.plies[child]
    earlier.above, earlier.depth, earlier.taken = first, ply.depth - 1, NOT_SEEN
    step.parent, step.action, step.child, step.seed = ply.slot, REWIND, child, 0
    return child


@inlined
def stay(ply: Record, step: Record) -> None:
    """Make `step` show the state of `ply` again."""
    step.parent, step.action, step.child = ply.slot, STAY, ply.slot
