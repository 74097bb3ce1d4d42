"""Pruning a tree, and sliding what is left to the front of its memory.

Below the root, edges get their children in order of falling logit, so no single child can be
removed. A node is collapsed instead: it loses all of its children, and keeps its own statistics.
The nodes with the fewest visits are collapsed first.

A tree's nodes are in the order that they were made, so each comes after its parent. Sliding keeps
that order, and needs no second copy of the tree.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from leafpool_search.arrays import zeros
from leafpool_search.compiled import INT, Ints, Record, Records, entry_point, kernel
from leafpool_search.core.game import States
from leafpool_search.core.pool import NONE, Pool, give_back
from leafpool_search.gumbel.tree import BLOCK, BLOCKS, EDGE, NEW, OPEN, PAGES, STALE, Arena

# A node is below the root, below one of the root's siblings, on the path from the origin to the
# root, or in a branch that the game has left.
BELOW_ROOT, BELOW_SIBLING, ON_PATH, DROPPED = range(4)
RANKS = 33  # A node's rank is the bit length of its parent's visits.
Sizes = NDArray[np.int64]


def compact(
    arena: Arena,
    pools: Sequence[Pool],
    states: States,
    searches: Records,
    row: int,
    max_bytes: tuple[int, int],
) -> None:
    """Keep at most `max_bytes` below the root and below its siblings. No leaf may be pending.

    The root keeps its children in any case.
    """
    search = searches[row]
    blocks = pools[BLOCKS].units_of(int(search["block_chain"]), search["units"][BLOCKS])
    pages = pools[PAGES].units_of(int(search["page_chain"]), search["units"][PAGES])
    order = (blocks[:, None] * BLOCK + np.arange(BLOCK, dtype=INT)).ravel()[: search["node_count"]]
    marks = zeros(int(blocks.max() + 1) * BLOCK, INT)  # It has an entry for each node number.

    sizes = np.zeros((2, RANKS), np.int64)
    _classify(arena.nodes, searches, row, order, marks, pools[BLOCKS].unit_bytes // BLOCK, sizes)
    bytes_from_rank = sizes[:, ::-1].cumsum(axis=1)[:, ::-1]
    min_ranks = (bytes_from_rank > np.array(max_bytes)[:, None]).sum(axis=1)
    min_ranks[BELOW_ROOT] = min(min_ranks[BELOW_ROOT], RANKS - 1)
    is_kept = np.empty(len(order), np.bool_)
    _choose(arena.nodes, searches, row, order, marks, min_ranks, is_kept)

    statuses = arena.nodes["status"][order]
    kept, dropped = order[is_kept], order[~is_kept & (statuses != NEW)]
    statuses, targets = statuses[is_kept], order[: len(kept)]
    opened = _in_edge_order(arena, kept[statuses == OPEN], pages)
    _slide(arena, searches, row, kept, opened, blocks, pages, marks)
    moved = (kept != targets) & (statuses != NEW)
    parents = arena.nodes["parent"][targets[moved]]
    parents[parents == NONE] = search["above"]
    states.compact(dropped, kept[moved], targets[moved], parents)


def _in_edge_order(arena: Arena, numbers: Ints, pages: Ints) -> Ints:
    """Sort nodes by where their edges are, which need not be the order that they were made in."""
    page_indices = zeros(int(pages.max()) + 1, np.dtype(np.int64))
    page_indices[pages] = np.arange(len(pages))
    page, offset = np.divmod(arena.nodes["first_edge"][numbers], arena.page_size)
    return numbers[np.argsort(page_indices[page] * arena.page_size + offset, kind="stable")]


@kernel
def _rank(nodes: Records, search: Record, parent: int) -> int:
    if parent == search.root or parent == search.above:  # Their visits are not kept up to date.
        return RANKS - 1
    rank = 0
    while nodes[parent].visits >> rank:
        rank += 1
    return rank


@entry_point
def _classify(
    nodes: Records,
    searches: Records,
    row: int,
    order: Ints,
    regions: Ints,
    node_bytes: int,
    sizes: Sizes,
) -> None:
    """Give each node its region, and add up the bytes of each rank in the first two regions."""
    search = searches[row]
    number = search.above
    while number != NONE:
        regions[number], number = ON_PATH, nodes[number].parent
    regions[search.root] = ON_PATH
    for number in order:
        node = nodes[number]
        if regions[number] == ON_PATH:
            continue
        if node.parent == search.root or node.parent == search.above:
            region = BELOW_ROOT if node.parent == search.root else BELOW_SIBLING
        else:
            region = DROPPED if regions[node.parent] == ON_PATH else regions[node.parent] + 0
        regions[number] = region
        if region != DROPPED:
            edge_bytes = node.edge_count * _EDGE_BYTES if node.status == OPEN else 0
            sizes[region, _rank(nodes, search, node.parent)] += node_bytes + edge_bytes


_EDGE_BYTES = EDGE.itemsize


@entry_point
def _choose(
    nodes: Records,
    searches: Records,
    row: int,
    order: Ints,
    regions: Ints,
    min_ranks: Sizes,
    is_kept: NDArray[np.bool_],
) -> None:
    for i, number in enumerate(order):
        region, parent = regions[number], nodes[number].parent
        if region < ON_PATH and (
            regions[parent] == DROPPED or _rank(nodes, searches[row], parent) < min_ranks[region]
        ):
            regions[number] = DROPPED
        is_kept[i] = regions[number] != DROPPED


@entry_point
def _slide(
    arena: Arena,
    searches: Records,
    row: int,
    kept: Ints,
    opened: Ints,
    blocks: Ints,
    pages: Ints,
    new_numbers: Ints,
) -> None:
    """Move the nodes `kept`, of which `opened` have edges, and free the units behind them."""
    search, nodes = searches[row], arena.nodes
    nodes[search.root].parent = search.above
    for number in kept[1:]:  # The first is the origin, to which no edge leads.
        nodes[number].edge -= nodes[nodes[number].parent].first_edge
    _slide_edges(arena, search, opened, pages)

    new_numbers[NONE] = NONE
    for index, old in enumerate(kept):
        new_numbers[old] = number = blocks[index // BLOCK] * BLOCK + index % BLOCK
        nodes[number] = nodes[old]
        node = nodes[number]
        node.parent, node.newest_child = new_numbers[node.parent], NONE
        if node.parent != NONE:
            parent = nodes[node.parent]
            node.edge += parent.first_edge
            node.older_sibling, parent.newest_child = parent.newest_child, number
            parent.best_untried = STALE
    search.root, search.above = new_numbers[search.root], new_numbers[search.above]
    nodes[search.root].parent, search.node_count = NONE, len(kept)
    last_block = blocks[(len(kept) - 1) // BLOCK] + 0
    search.units[BLOCKS] -= give_back(arena.block_pool, search.block_chain, last_block)
    search.block_chain = last_block


@kernel
def _slide_edges(arena: Arena, search: Record, opened: Ints, pages: Ints) -> None:
    """Pack the edges of `opened`. Each of those nodes is left as if it had no children."""
    edges, page = arena.edges, 0
    end = pages[0] * arena.page_size
    for number in opened:
        node = arena.nodes[number]
        if end + node.edge_count > (pages[page] + 1) * arena.page_size:
            page += 1
            end = pages[page] * arena.page_size
        node.best_untried = end
        for i in range(node.edge_count):
            edges[end + i] = edges[node.first_edge + i]
            if edges[end + i].logit > edges[node.best_untried].logit:
                node.best_untried = end + i
        node.first_edge, end = end, end + node.edge_count
    search.next_edge, search.page_end = end, (pages[page] + 1) * arena.page_size
    search.units[PAGES] -= give_back(arena.page_pool, search.page_chain, pages[page] + 0)
    search.page_chain = pages[page]
