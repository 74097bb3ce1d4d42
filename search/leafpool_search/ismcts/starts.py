"""The kernels that start searches and their stages, and free their trees."""

import numpy as np

from leafpool_search.compiled import Ints, Record, Records, Words, entry_point, kernel
from leafpool_search.core.life_cycle import READY, begin, end
from leafpool_search.core.pool import NONE, give_back
from leafpool_search.core.views import DETERMINIZE, REVEAL, STAY
from leafpool_search.ismcts import table
from leafpool_search.ismcts.records import NO_FAILURE, NODES, PAGES, PLIES, SEARCH, Arena
from leafpool_search.ismcts.root import choose_candidates, next_world
from leafpool_search.ismcts.tree import keep_slot

_BLANK = np.zeros(1, SEARCH)


@entry_point
def start(
    arena: Arena,
    searches: Records,
    rows: Ints,
    seeds: Words,
    configs: Records,
    hidden: bool,
    has_history: bool,
    roots: Ints,
) -> None:
    """Start a search in each row, and list the slots of their roots."""
    for i, row in enumerate(rows):
        search = searches[row]
        if search.kept_chain == NONE:
            search.origin = search.root = keep_slot(arena, search)
        _free_units(arena, search, search.origin + 0)
        begin(search, seeds[i])
        search.config = configs[i]
        search.first_config = configs[i]
        search.stops, search.tally = _BLANK[0].stops, _BLANK[0].tally
        search.pauses = _BLANK[0].stops
        search.follows_policy = search.plays_out = False
        search.has_history = has_history and not search.config.fixed_hidden
        search.trace[:] = 0
        search.round = search.mark = search.first_world = 0
        search.fallback, search.winner = NO_FAILURE, NONE
        search.opening = (REVEAL if search.config.fixed_hidden else DETERMINIZE) if hidden else STAY
        roots[i] = search.origin


@entry_point
def begin_stage(
    arena: Arena, searches: Records, rows: Ints, budget: int, worlds: int, width: int
) -> None:
    """Spend another budget in each tree, starting with the worlds that are new to its pool."""
    for row in rows:
        search, config = searches[row], searches[row].config
        search.earlier_simulations += search.simulations
        search.simulations, search.nodes_before_stage = 0, search.tally.nodes
        known = config.determinizations
        config.budget, config.determinizations, config.width = budget, worlds, width
        if search.round > 0:
            search.first_world = known if known < worlds else next_world(search)
            choose_candidates(arena, search)
            search.phase, search.width = READY, min(width, search.round_end)


@entry_point
def free_trees(arena: Arena, searches: Records, rows: Ints) -> None:
    for row in rows:
        _free_units(arena, searches[row], NONE)
        end(searches[row])


@kernel
def _free_units(arena: Arena, search: Record, kept_ply: int) -> None:
    number = search.node_chain
    while number != NONE:
        table.remove(arena.buckets, arena.nodes, number)
        number = arena.node_pool[number]
    search.units[NODES] -= give_back(arena.node_pool, search.node_chain, NONE)
    search.units[PAGES] -= give_back(arena.page_pool, search.page_chain, NONE)
    search.units[PLIES] -= give_back(arena.ply_pool, search.batch_chain, NONE)
    search.units[PLIES] -= give_back(arena.ply_pool, search.kept_chain, kept_ply)
    search.root_node = search.node_chain = search.page_chain = search.batch_chain = NONE
    search.kept_chain, search.next_edge = kept_ply, 0
