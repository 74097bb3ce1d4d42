"""The kernels that start a search, a stage or a reused tree, and that free trees."""

import math

import numpy as np

from leafpool_search.compiled import Ints, Record, Records, Words, entry_point, kernel
from leafpool_search.core.life_cycle import DONE, begin, end
from leafpool_search.core.pool import NONE, give_back
from leafpool_search.gumbel import tree
from leafpool_search.gumbel.selection import choose_candidates, plan_wave
from leafpool_search.gumbel.tree import BLOCK, BLOCKS, PAGES, Arena


@entry_point
def start(
    arena: Arena, searches: Records, rows: Ints, seeds: Words, configs: Records, roots: Ints
) -> None:
    for i, row in enumerate(rows):
        search = searches[row]
        begin(search, seeds[i])
        search.config = search.first_config = configs[i]
        search.kept_depth, search.above = 0, NONE
        if search.node_count:
            _free_units(arena, search, search.origin // BLOCK)
            tree.clear_node(arena.nodes[search.origin])
            search.node_count = 1
        else:
            search.origin = tree.new_node(arena, search)
        roots[i] = search.root = search.origin


@entry_point
def free_trees(arena: Arena, searches: Records, rows: Ints, origins: Ints) -> None:
    for i, row in enumerate(rows):
        search = searches[row]
        _free_units(arena, search, NONE)
        origins[i], search.node_count = search.origin, 0
        end(search)


@kernel
def _free_units(arena: Arena, search: Record, kept_block: int) -> None:
    search.units[BLOCKS] -= give_back(arena.block_pool, search.block_chain, kept_block)
    search.units[PAGES] -= give_back(arena.page_pool, search.page_chain, NONE)
    search.block_chain, search.page_chain = kept_block, NONE
    search.next_edge = search.page_end = 0


@entry_point
def begin_stage(
    arena: Arena, searches: Records, rows: Ints, budget: int, width: int, overlap: bool, prove: bool
) -> None:
    """Begin a Sequential Halving, or more of PUCT, over all that each tree has learned."""
    for row in rows:
        search, config = searches[row], searches[row].config
        search.earlier_simulations += search.simulations
        search.simulations, search.overlap = 0, overlap
        config.budget, config.prove, config.width = budget, prove, width or config.width
        if search.proven:
            search.phase = DONE
        elif search.has_answer:
            # Ever more actions are considered, so that the policy can hide none for good.
            more = int(math.sqrt(budget)) // 2 if search.earlier_simulations else 0
            search.max_considered = max(config.max_considered, more)
            search.grew = False
            choose_candidates(arena, search)
            plan_wave(search)


@entry_point
def reroot(
    arena: Arena,
    searches: Records,
    row: int,
    root: int,
    seed: np.uint64,
    configs: Records,
    visits: int,
) -> None:
    """Begin a search from the node `root` of a kept tree, whose children have so many visits."""
    search = searches[row]
    search.kept_depth = max(search.kept_depth, search.max_depth)
    arena.nodes[search.root].parent = search.above
    search.root, search.above = root, arena.nodes[root].parent
    arena.nodes[root].parent = NONE  # Results are backed up no further.
    begin(search, seed)
    search.config, search.reused_visits = configs[0], visits
    search.has_answer, search.proven = True, arena.nodes[root].verdict != 0
