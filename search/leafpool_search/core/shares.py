"""The kernels through which a scheduler sees a forest's searches and chooses among them.

A scheduler numbers its shares, and each search belongs to one. A program with no scheduler has a
single share, whose quota is unlimited.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Ints, Record, Records, generic, inlined, record
from leafpool_search.core.life_cycle import DONE, QUEUED, READY, UnitBytes, held_bytes


class Load(NamedTuple):
    """What the jobs of one share have and want."""

    jobs: int = 0  # This many have not ended, the queued ones included.
    at_work: int = 0  # This many are ready, or wait for the model.
    demand: int = 0  # They could give a batch this many leaves now.
    overlapping: int = 0  # This many want a second wave while their first is at the model.
    queued: int = 0
    held_bytes: int = 0  # Those that are not queued hold this much.
    expected_bytes: int = 0  # They will hold about this much when their budgets are spent.


LOAD = record(**dict.fromkeys(Load._fields, np.int64))
Quotas = NDArray[np.int64]  # There is one for each share.


@inlined
def _expected_bytes(search: Record, unit_bytes: UnitBytes, simulation_bytes: int) -> int:
    tree = max(held_bytes(search, unit_bytes), (search.config.budget + 1) * simulation_bytes)
    return int(tree + search.extra_bytes)


@generic
def survey(searches: Records, unit_bytes: UnitBytes, simulation_bytes: int, loads: Records) -> None:
    """Add each search to the `LOAD` of its share."""
    for search in searches:
        if search.phase < QUEUED:
            continue
        load = loads[search.share]
        load.jobs += 1
        if search.phase == QUEUED:
            load.queued += 1
            continue
        load.held_bytes += held_bytes(search, unit_bytes)
        load.expected_bytes += _expected_bytes(search, unit_bytes, simulation_bytes)
        load.at_work += search.phase != DONE
        if search.phase == READY:
            load.demand += search.width
            load.overlapping += search.pending > 0


@generic
def start_queued(
    searches: Records,
    unit_bytes: UnitBytes,
    simulation_bytes: int,
    loads: Records,
    allowances: Quotas,
) -> None:
    """Start the queued searches that fit in their shares' allowances of bytes, and take those off.

    A share that runs nothing may start a search of any size, if it has an allowance at all.
    """
    for search in searches:
        if search.phase == QUEUED and allowances[search.share] > 0:
            load, size = loads[search.share], _expected_bytes(search, unit_bytes, simulation_bytes)
            if size <= allowances[search.share] or load.expected_bytes == 0:
                search.phase = READY
                allowances[search.share] -= size
                load.expected_bytes += size


@inlined
def choose(
    searches: Records, quotas: Quotas, cursors: Ints, limit: int, lone_limit: int, rows: Ints
) -> int:
    """List the searches of the next wave in `rows`, and return their number.

    Within a share they take turns, from its cursor on, until its quota of leaves is used up. A
    search's wave is never split, so the last may overdraw the quota. All together stay within
    `limit`, except that a lone search may have up to `lone_limit` leaves.
    """
    count = leaves = 0
    for wrapped in (False, True):
        for row, search in enumerate(searches):
            if search.phase != READY or quotas[search.share] <= 0:
                continue
            if (row < cursors[search.share]) != wrapped:
                continue
            leaves += search.width
            if leaves > (limit if count else lone_limit):
                return _advance_cursors(searches, cursors, rows[:count])
            quotas[search.share] -= search.width
            rows[count] = row
            count += 1
    return _advance_cursors(searches, cursors, rows[:count])


@inlined
def _advance_cursors(searches: Records, cursors: Ints, rows: Ints) -> int:
    """Move each cursor past the searches that had their turn.

    Self-play has no use for turns, and thousands of half-grown trees outgrow the processor's
    caches. So its cursor stays at the first search that is under way, until that has ended.
    """
    for row in rows:
        cursors[searches[row].share] = row + 1
    for row in rows[::-1]:
        if searches[row].in_game and (searches[row].simulations or searches[row].paused):
            cursors[searches[row].share] = row
    return len(rows)
