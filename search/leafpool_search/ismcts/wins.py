"""The check for a win that holds in every world, which a new root gets before it is searched.

Halving sees a win late or never: the cap may leave it out, and one visit does not reach a win
that takes further selections, such as taking a prize. So every root action is played in the first
world, and followed while the same player moves. A line that ends with the payoff 1 is then played
again, by the keys of its actions, in more and more worlds and with new chance events. This needs
no network, and changes nothing in the tree.

Probe 0 is not used, so that `NONE` can stand for no probe.
"""

import numpy as np

from leafpool_search.compiled import Ints, Record, Records, entry_point, inlined, kernel
from leafpool_search.core.pool import NONE, give_back
from leafpool_search.core.views import Views
from leafpool_search.ismcts import tree
from leafpool_search.ismcts.modes import BY_Q, BY_VISITS
from leafpool_search.ismcts.records import PLIES, Arena, Walk
from leafpool_search.ismcts.streams import WIN_CHECK
from leafpool_search.noise import draw

MAX_LINE = 4  # A line has at most this many actions.
FOLLOW_UPS = 32  # The lines of a search share this many second actions, and half as many third.
FEW_OPTIONS = 4  # A larger choice is followed only through options that are new to its line.
MIN_TRIALS = 64  # A line that wins nine times in ten passes so many trials once in 850 checks.
CONTESTED_TRIALS = 512  # These tell a nearly sure win from another that may be sure.
TRIAL_GROWTH = 8  # Most lucky lines fail early, so the trials grow by this factor.
# Searches are checked in groups that start about so many lines, whose memory no budget counts.
MAX_STEPS = 512


@entry_point
def begin(
    arena: Arena, searches: Records, rows: Ints, probes: Records, walk: Walk
) -> tuple[int, int]:
    """Open the first world of each new search. Return how many of `rows` that took, and steps."""
    count = actions = 0
    for taken, row in enumerate(rows):
        search = searches[row]
        by_puct = search.config.selection == BY_VISITS or search.config.selection == BY_Q
        if search.round > 0 or search.failed or by_puct:
            continue
        actions += search.tally.root_legal
        if count and actions > MAX_STEPS:
            return taken, count
        walk.plies[count] = count + 1
        _open_world(arena, search, row + 0, probes[count + 1], 0, NONE, walk.steps[count])
        count += 1
    return len(rows), count


@entry_point
def try_again(
    arena: Arena, searches: Records, probes: Records, found: int, certain: bool, walk: Walk
) -> int:
    """Start more trials of each search's shortest line that has always won, and return how many.

    A line that has passed them all gives its search the `winner`. The first `found` probes are
    those of the first world, which is the only one if the game is `certain`.
    """
    for probe in probes[1:found]:
        if probe.depth == 0:
            probe.wins = 0  # A world's probe marks whether its search has trials in this pass.
    count = 0
    for number in range(1, found):
        line = probes[number]
        search = searches[line.row]
        if line.depth == 0 or line.wins == 0 or search.winner != NONE:
            continue
        first = probes[_ancestor(probes, number, 1)]
        if probes[first.above].wins:
            continue
        needed = 1 if certain else max(MIN_TRIALS, search.config.determinizations)
        if not certain and line.wins >= needed and _has_rival(probes[:found], first):
            needed = max(needed, CONTESTED_TRIALS)
        if line.wins >= needed:
            search.winner = _root_edge(arena, search, first.key)
            continue
        probes[first.above].wins = 1
        for _ in range(min(min(line.wins * TRIAL_GROWTH, needed) - line.wins, MAX_STEPS - count)):
            walk.plies[count], step = found + count, walk.steps[count]
            world, probe = line.wins + 0, probes[found + count]
            _open_world(arena, search, line.row + 0, probe, world, number, step)
            line.wins, count = world + 1, count + 1
    return count


@kernel
def _has_rival(probes: Records, first: Record) -> bool:
    """Return whether some line of the same search has always won without the action `first`."""
    for number, line in enumerate(probes):
        if number != NONE and line.row == first.row and line.depth > 0 and line.wins > 0:
            above = number
            while probes[above].depth > 0 and probes[above].key != first.key:
                above = probes[above].above
            if probes[above].depth == 0:
                return True
    return False


@entry_point
def advance(
    arena: Arena,
    searches: Records,
    probes: Records,
    used: int,
    numbers: Ints,
    views: Views,
    walk: Walk,
) -> tuple[int, int]:
    """Show each of these probes its view. Return the numbers of next steps and of used probes."""
    for i, view in enumerate(views.rows):
        probe = probes[numbers[i]]
        search, options = searches[probe.row], arena.options[: view.action_count]
        own = view.mover == search.root_mover
        won = len(options) == 0 and view.value == (1 if own else -1) and probe.depth > 0
        probe.first_child = used
        if own and probe.depth < MAX_LINE:
            tree.list_options(views, view.first_action + 0, options)
            used = _add_children(arena, search, probes, numbers[i] + 0, options, used)
        probe.child_count = used - probe.first_child
        if probe.replays != NONE:
            if not won and probe.child_count == 0:
                probes[probe.replays].wins = 0
        elif view.refused and probe.depth == 1:
            arena.edges[_root_edge(arena, search, probe.key)].refusals += 1
        else:
            probe.wins = won

    count = start = 0
    while start < len(numbers):  # The probes of a search lie together, and have one depth.
        first, end, open_lines = probes[numbers[start]], start, 0
        while end < len(numbers) and probes[numbers[end]].row == first.row:
            open_lines += probes[numbers[end]].child_count > 0
            end += 1
        quota = max(1, (2 * FOLLOW_UPS >> first.depth) // max(open_lines, 1))
        for number in numbers[start:end]:
            probe = probes[number]
            taken = probe.child_count if probe.depth == 0 else min(probe.child_count, quota)
            for child in range(probe.first_child, probe.first_child + taken):
                below, step = probes[child], walk.steps[count]
                below.slot = tree.new_ply(arena, searches[probe.row], probe.row + 0)
                step.parent, step.action, step.child = probe.slot, below.action, below.slot
                step.seed, walk.plies[count] = below.seed, child
                count += 1
        start = end
    return count, used


@entry_point
def free_slots(arena: Arena, searches: Records, rows: Ints) -> None:
    """Free the slots that probes took. A new search's oldest ply waits for the root's value."""
    for row in rows:
        search = searches[row]
        if search.round == 0:
            oldest = search.batch_chain
            while arena.ply_pool[oldest] != NONE:
                oldest = arena.ply_pool[oldest]
            search.units[PLIES] -= give_back(arena.ply_pool, search.batch_chain, oldest)
            search.batch_chain = oldest


@kernel
def _open_world(
    arena: Arena, search: Record, row: int, probe: Record, world: int, replays: int, step: Record
) -> None:
    slot = tree.new_ply(arena, search, row) + 0
    dealt = tree.open_world(arena, search, world, slot, step)
    search.tally.worlds_dealt += dealt and step.child != slot  # Simulations reuse a kept world.
    probe.row, probe.slot, probe.above, probe.replays = row, step.child, NONE, replays
    probe.seed, probe.depth, probe.wins = draw(draw(search.seed, WIN_CHECK), world), 0, 0


@inlined
def _add_children(
    arena: Arena, search: Record, probes: Records, number: int, options: Records, used: int
) -> int:
    """Add a probe for each distinct option that the line may go on with."""
    probe = probes[number]
    replayed = _replayed_option(probes, probe, options) if probe.replays != NONE else -1
    for i, option in enumerate(options):
        if probe.replays != NONE:
            fits = i == replayed
        elif probe.depth == 0:
            fits = _root_edge(arena, search, option.key) != NONE
        else:
            fits = len(options) <= FEW_OPTIONS or not _was_offered(probes, probe, option.key)
        if fits and not _has_key(probes[probe.first_child : used], option.key):
            child = probes[used]
            child.key, child.action, child.seed = option.key, option.action, draw(probe.seed, 0)
            child.row, child.above, child.depth = probe.row, number, probe.depth + 1
            child.replays, child.wins = probe.replays, 0
            used += 1
    return used


@inlined
def _replayed_option(probes: Records, probe: Record, options: Records) -> int:
    """Return the index of the option that a trial takes, or -1 if it lacks the line's root action.

    A later choice may differ from world to world, as among cards that were just drawn. Where the
    line has nothing to say, the trial takes the first option.
    """
    if probe.depth < probes[probe.replays].depth:
        key = probes[_ancestor(probes, probe.replays + 0, probe.depth + 1)].key
        for i, option in enumerate(options):
            if option.key == key:
                return i
    return 0 if probe.depth > 0 else -1


@inlined
def _was_offered(probes: Records, probe: Record, key: np.uint64) -> bool:
    number = probe.above
    while number != NONE:
        above = probes[number]
        if _has_key(probes[above.first_child : above.first_child + above.child_count], key):
            return True
        number = above.above
    return False


@inlined
def _has_key(probes: Records, key: np.uint64) -> bool:
    found = False
    for probe in probes:
        found |= probe.key == key
    return found


@inlined
def _ancestor(probes: Records, number: int, depth: int) -> int:
    while probes[number].depth > depth:
        number = probes[number].above
    return number


@inlined
def _root_edge(arena: Arena, search: Record, key: np.uint64) -> int:
    root = arena.nodes[search.root_node]
    return tree.find_edge(arena.edges, root, key, root.first_edge)
