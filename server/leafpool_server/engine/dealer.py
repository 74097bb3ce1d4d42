"""Who gets how much of a batch."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Protocol

from leafpool_search import Evaluations, LeafpoolError, Leaves
from leafpool_search.forest import NO_CEILING
from leafpool_server.engine.room import Room

BACKGROUND_SHARE = 1 / 8  # of a batch, whatever else waits
# A wave has a fixed cost, so background lanes take large parts in turn, and not small ones at once.
BACKGROUND_PARTS = 4


class Wave(Protocol):
    @property
    def leaves(self) -> Leaves: ...
    @property
    def left_out(self) -> bool: ...


class Source(Protocol):
    """What a `Forest`, an `AnytimeSearch` and the queues of evaluations have in common."""

    def __len__(self) -> int: ...
    def admit(self, jobs: Any) -> None: ...
    def gather(self, limit: int, ceiling: int) -> Wave: ...
    def deliver(self, wave: Any, evaluations: Evaluations) -> None: ...
    def fail(self, wave: Any, error: LeafpoolError) -> None: ...
    def cancel(self, job: Any, error: LeafpoolError) -> None: ...
    def harvest(self) -> Sequence[Any]: ...


@dataclass(slots=True)
class Demand:
    """A wave, and where its evaluations go."""

    source: Source
    wave: Wave


@dataclass(slots=True)
class Lane:
    source: Source
    last_batch: int  # in which it had a turn
    last_turn: int
    left_out: bool = False  # of the last batch, in whole or part
    grew_large: bool = False


_LEFT_OUT = attrgetter("left_out")
# Those that had no turn go first, and the hungry go last to get what is left over.
_PLACE = attrgetter("last_batch", "left_out", "last_turn")


class Dealer:
    def __init__(self) -> None:
        self.left_out = False  # the last batch had no room for all of the most urgent work
        self._batches = 0
        self._overdrawn = 0  # leaves that background work has had beyond its allowance
        self._turns = itertools.count()

    def new_lane(self, source: Source) -> Lane:
        """It counts as just served, or a stream of new lanes would starve the rest."""
        return Lane(source, self._batches, next(self._turns))

    def deal(self, interactive: list[Lane], background: list[Lane], room: Room) -> list[Demand]:
        """Gather a batch, the interactive leaves first."""
        self._batches += 1
        if interactive:
            room.expect_interactive_work()
            reserved = math.ceil(room.leaves * BACKGROUND_SHARE) if background else 0
            demands = self._share_out(interactive, max(1, room.leaves - reserved), least=1)
            if background:
                taken = _leaf_count(demands)
                free = max(reserved, room.leaves - taken)
                demands += self._fill_up(background, taken, free, room.cheap_leaves)
        else:
            demands = self._share_out_in_parts(background, room.background_leaves)
        # Background work that is queued ahead would make each interactive step wait for it.
        self.left_out = any(map(_LEFT_OUT, interactive or background))
        return demands

    def _fill_up(self, background: list[Lane], taken: int, free: int, cheap: int) -> list[Demand]:
        """Add background work to `taken` interactive leaves: its share, or more if that is cheap.

        A sweep is never split, so one that is over the allowance is paid for by later batches.
        """
        share = math.ceil(taken * BACKGROUND_SHARE / (1 - BACKGROUND_SHARE))
        allowance = max(share, cheap) - self._overdrawn
        demands = self._share_out_in_parts(background, min(allowance, free))
        self._overdrawn = max(0, _leaf_count(demands) - allowance)
        return demands

    def _share_out_in_parts(self, lanes: list[Lane], room: int) -> list[Demand]:
        return self._share_out(lanes, room, math.ceil(room / BACKGROUND_PARTS))

    def _share_out(self, lanes: list[Lane], room: int, least: int) -> list[Demand]:
        """Equal parts of `least` leaves or more, while there is room."""
        demands: list[Demand] = []
        lanes.sort(key=_PLACE)
        while lanes:
            for place, lane in enumerate(lanes):
                lane.left_out = True
                if room > 0:
                    part = max(least, room // (len(lanes) - place))
                    # Rows too many cost a forward pass, but the widest search must get through.
                    wave = lane.source.gather(min(part, room), room if demands else NO_CEILING)
                    lane.left_out, rows = wave.left_out, len(wave.leaves)
                    cut_short = wave.left_out and (part > room or not rows)
                    if not cut_short:
                        lane.last_batch, lane.last_turn = self._batches, next(self._turns)
                    if rows:
                        room -= rows
                        demands.append(Demand(lane.source, wave))
            # If the last lane was not hungry, nobody has been offered what it left.
            lanes = [] if lanes[-1].left_out else list(filter(_LEFT_OUT, lanes))
        return demands


def _leaf_count(demands: list[Demand]) -> int:
    return sum([len(demand.wave.leaves) for demand in demands])
