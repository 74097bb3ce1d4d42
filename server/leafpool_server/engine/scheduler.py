"""Who gets how much of the next batch, and whose queued searches may start."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from leafpool_search.compiled import Records
from leafpool_search.core.forest import NO_LIMIT, Forest
from leafpool_search.core.shares import LOAD, Load, Quotas
from leafpool_server.engine.batch_queue import BatchQueue, Plan

BACKGROUND_SHARE = 1 / 8  # Background work gets this much of a batch, whatever else waits.
_UNLIMITED = 2**62


class Share(NamedTuple):
    """Whose work this is. The shares of one model and priority get equal parts of a batch."""

    queue: BatchQueue
    background: bool
    client: Hashable


class Source(Protocol):
    """A forest, or a queue of evaluations."""

    def survey(self, loads: Records) -> None: ...
    def gather(self, limit: int, lone_limit: int, quotas: Quotas) -> Any: ...


@dataclass(slots=True)
class Account:
    number: int  # Sources know the share by this.
    load: Load = Load()  # noqa: RUF009 (a tuple is immutable)
    debt: float = 0.0  # It has had this many leaves more than its part, or fewer.
    left_out: bool = False


class Scheduler:
    """It belongs to one search thread. Call `survey` before the other steps."""

    def __init__(self) -> None:
        self.sources: deque[Source] = deque()
        self.accounts: dict[Share, Account] = {}
        self.jobs, self.has_queued = 0, False
        # These two are by `background`, and other threads read them.
        self.share_counts, self.running_bytes = [0, 0], [0, 0]
        self._loads: Records = np.zeros(0, LOAD)
        self._free_numbers: list[int] = []
        self._overdrawn = 0  # Background work has had this many leaves beyond its allowance.
        self._lone: tuple[Source, BatchQueue, Quotas] | None = None  # This is for `plan_again`.

    def number(self, share: Share) -> int:
        """Return the number of `share`, which lasts until a survey finds no job in it."""
        self._lone = None
        if share not in self.accounts:
            number = self._free_numbers.pop() if self._free_numbers else len(self.accounts)
            self.accounts[share] = Account(number)
        return self.accounts[share].number

    def survey(self, kept: Collection[int] = ()) -> None:
        """Update each share's load. One with no jobs is dropped, unless its number is `kept`."""
        self._lone = None
        self._loads = self._current_loads()
        loads, counts, running, jobs, queued = self._loads.tolist(), [0, 0], [0, 0], 0, 0
        for share, account in list(self.accounts.items()):
            account.load = load = Load._make(loads[account.number])
            if load.jobs or account.number in kept:
                counts[share.background] += 1
                running[share.background] += load.held_bytes
                jobs, queued = jobs + load.jobs, queued + load.queued
            else:
                self._free_numbers.append(self.accounts.pop(share).number)
        self.share_counts, self.running_bytes = counts, running
        self.jobs, self.has_queued = jobs, queued > 0

    def start_queued(
        self, forests: Sequence[Forest], allowance: Callable[[bool, int], int]
    ) -> bool:
        """Return whether any search has started.

        `allowance` gives the bytes that a share may add, by its priority and what it expects.
        """
        allowances = np.zeros(len(self._loads), np.int64)
        for share, account in self.accounts.items():
            if account.load.queued:
                allowances[account.number] = allowance(
                    share.background, account.load.expected_bytes
                )
        before = allowances.sum()
        for forest in forests:
            forest.start_queued(self._loads, allowances)
        return bool(allowances.sum() < before)

    def plan(self, queue: BatchQueue, model_is_busy: bool, max_leaves: int) -> Plan | None:
        """Gather a batch for `queue`, the interactive leaves first."""
        interactive: list[Account] = []
        background: list[Account] = []
        for share, account in self.accounts.items():
            if share.queue is queue and account.load.at_work:
                (background if share.background else interactive).append(account)
        # Background work that is queued ahead would make each interactive step wait for it.
        urgent, size = interactive or background, queue.size
        demand, in_a_hurry = 0, False
        for each in urgent:
            demand += each.load.demand
            in_a_hurry |= each.left_out or each.load.overlapping > 0
        if not demand or (model_is_busy and not in_a_hurry and demand < queue.model.max_batch):
            return None  # Leaves that do not fill a batch wait for company.

        waves: list[tuple[Source, Any]] = []
        leaves = min(size.leaves if interactive else size.background_leaves, max_leaves)
        reserved = math.ceil(leaves * BACKGROUND_SHARE) if interactive and background else 0
        part = max(1, leaves - reserved)
        taken = taken_urgent = self._share_out(urgent, part, part, waves)
        if interactive:
            size.interactive_at = time.monotonic()
        if reserved:
            # A sweep is never split, so later batches pay for one that is over the allowance.
            due = math.ceil(taken * BACKGROUND_SHARE / (1 - BACKGROUND_SHARE))
            allowance = max(due, size.cheap_leaves) - self._overdrawn
            free = max(reserved, leaves - taken)
            added = self._share_out(background, min(allowance, free), free, waves)
            self._overdrawn, taken = max(0, added - allowance), taken + added
        self.sources.rotate()
        overlaps = bool(interactive) and bool(self._current_loads()["overlapping"].any())
        # `plan_again` runs one wave at a time, so it is not for a search that overlaps its waves.
        is_serial = not (overlaps or model_is_busy)
        if self.jobs == 1 and interactive and waves and taken == demand and is_serial:
            self._lone = waves[0][0], queue, np.full(len(self._loads), _UNLIMITED)
        return Plan(waves, taken, not interactive, taken_urgent < demand, overlaps)

    def plan_again(self) -> tuple[BatchQueue, Plan] | None:
        """Gather the next wave of a job that had the last batch to itself, and still is alone.

        There is nothing to share out, so this needs no survey. It saves a player a quarter of the
        host's time.
        """
        if self._lone is None:
            return None
        source, queue, quotas = self._lone
        if (wave := source.gather(1, NO_LIMIT, quotas)) is None:
            self._lone = None
            return queue, Plan([], 0, background=False, left_out=False)
        queue.size.interactive_at = time.monotonic()
        return queue, Plan([(source, wave)], len(wave.leaves), background=False, left_out=False)

    def _current_loads(self) -> Records:
        loads = np.zeros(len(self.accounts) + len(self._free_numbers), LOAD)
        for source in self.sources:
            source.survey(loads)
        return loads

    def _share_out(
        self, accounts: list[Account], leaves: int, limit: int, waves: list[tuple[Source, Any]]
    ) -> int:
        """Gather `leaves` in equal parts, and at most `limit`. Returns how many were taken."""
        if leaves <= 0:
            return 0
        level = _water_level(accounts, leaves)
        granted = [0] * len(self._loads)
        for each in accounts:
            granted[each.number] = math.ceil(min(max(level - each.debt, 0), each.load.demand))
        quotas, total, taken = np.array(granted), sum(granted), 0
        left = granted
        for source in self.sources:
            if taken >= min(limit, total):
                break
            # Rows too many cost a forward pass, but the widest search must get through.
            wave = source.gather(limit - taken, limit - taken if taken else NO_LIMIT, quotas)
            left = quotas.tolist()
            taken = total - sum(left)
            if wave is not None:
                waves.append((source, wave))
        for each in accounts:
            had = granted[each.number] - left[each.number]
            each.left_out, each.debt = had < each.load.demand, each.debt + had - level
            if not each.left_out:  # A share saves up nothing while it has all that it wants.
                each.debt = max(each.debt, 0)
        return taken


def _water_level(accounts: Sequence[Account], leaves: int) -> float:
    """Return the level such that raising each debt to it, within its demand, takes `leaves`.

    If all demands together are less, this is the level that meets them.
    """
    edges: list[tuple[float, int]] = []
    for each in accounts:
        edges += (each.debt, 1), (each.debt + each.load.demand, -1)
    level, rising, left = 0.0, 0, float(leaves)
    for edge, change in sorted(edges):
        if rising * (edge - level) >= left:
            return level + left / rising
        level, rising, left = edge, rising + change, left - rising * (edge - level)
    return level
