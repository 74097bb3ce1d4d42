"""The jobs of one engine, and who gets how much of a batch."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from leafpool_search import Evaluations, Game, LeafpoolError, Leaves
from leafpool_search.anytime import AnytimeJob, AnytimeSearch
from leafpool_search.forest import Job
from leafpool_server.engine.evaluation_queue import (
    PositionJob,
    PositionQueue,
    TensorJob,
    TensorQueue,
)
from leafpool_server.engine.kept_trees import KeptTrees
from leafpool_server.settings import MEGABYTE

AnyJob: TypeAlias = Job | PositionJob | TensorJob
# Arenas never shrink, so a forest that grew past this is dropped when it falls idle.
MAX_IDLE_BYTES = 64 * MEGABYTE
BACKGROUND_SHARE = 1 / 8  # of a batch, whatever else waits


class Wave(Protocol):
    @property
    def leaves(self) -> Leaves: ...
    @property
    def left_out(self) -> bool: ...


class Source(Protocol):
    """What a `Forest`, an `AnytimeSearch` and the queues of evaluations have in common."""

    def __len__(self) -> int: ...
    def admit(self, jobs: Any) -> None: ...
    def gather(self, limit: int) -> Wave: ...
    def deliver(self, wave: Any, evaluations: Evaluations) -> None: ...
    def fail(self, wave: Any, error: LeafpoolError) -> None: ...
    def cancel(self, job: Any, error: LeafpoolError) -> None: ...
    def harvest(self) -> Sequence[Any]: ...


@dataclass(slots=True)
class Demand:
    """A wave, and where its evaluations go."""

    source: Source
    wave: Wave


class Share(NamedTuple):
    """Whose work this is. Each share of one priority gets an equal part of a batch."""

    background: bool = False
    client: Hashable = None


@dataclass(slots=True)
class _Lane:
    source: Source
    served_at: int  # a new lane counts as just served, or a stream of them would starve the rest
    left_out: bool = False  # of the last batch, in whole or part
    grew_large: bool = False


_LEFT_OUT, _TURN = attrgetter("left_out"), attrgetter("served_at", "left_out")


class Lanes:
    """A lane holds the jobs of one share and one kind, for as long as there are any."""

    def __init__(self, game: Game, trees: KeptTrees) -> None:
        self._game, self._trees = game, trees
        self._lanes: dict[tuple[Share, Hashable], _Lane] = {}
        self._spares: dict[Hashable, Source] = {}  # idle, with their arenas, by kind
        self._batches = 0
        self.left_out = False  # the last batch had no room for all of the most urgent work
        self.arrived = 0  # leaves that interactive jobs have brought since then

    def admit(self, share: Share, jobs: Sequence[AnyJob], bytes_in_use: int) -> None:
        by_kind: dict[Hashable, list[AnyJob]] = {}
        for job in jobs:
            by_kind.setdefault(_kind(job), []).append(job)
        if not share.background:
            self.arrived += sum([1 if isinstance(job, Job) else len(job.rows) for job in jobs])
        for kind, alike in by_kind.items():
            if (lane := self._lanes.get((share, kind))) is None:
                source = self._source(kind, alike[0])
                lane = self._lanes[share, kind] = _Lane(source, served_at=self._batches)
            lane.source.admit(alike)
            lane.grew_large |= bytes_in_use > MAX_IDLE_BYTES

    def cancel(self, share: Share, job: AnyJob, error: LeafpoolError) -> None:
        self._lanes[share, _kind(job)].source.cancel(job, error)

    def gather(self, room: int) -> list[Demand]:
        """About `room` leaves, the interactive first."""
        self._batches += 1
        self.arrived = 0
        interactive: list[_Lane] = []
        background: list[_Lane] = []
        for (share, _), lane in self._lanes.items():
            (background if share.background else interactive).append(lane)
        demands: list[Demand] = []
        reserved = math.ceil(room * BACKGROUND_SHARE) if background else 0
        unused = self._share_out(interactive, max(1, room - reserved), demands)
        if background:
            self._share_out(background, reserved + max(0, unused), demands)
        # Background work that is queued ahead would make each interactive step wait for it.
        self.left_out = any(map(_LEFT_OUT, interactive or background))
        return demands

    def harvest(self) -> list[AnyJob]:
        ended: list[AnyJob] = []
        for (share, kind), lane in list(self._lanes.items()):
            ended += (its_ended := lane.source.harvest())
            if its_ended and not lane.source:
                del self._lanes[share, kind]
                if isinstance(kind, AnytimeJob):
                    self._trees.keep(kind.tree_key, cast(AnytimeSearch, lane.source))
                elif not lane.grew_large:
                    self._spares[kind] = lane.source
        return ended

    def _share_out(self, lanes: list[_Lane], room: int, demands: list[Demand]) -> int:
        """Lanes that had no turn go first, and the hungry go last to get what is left over."""
        lanes.sort(key=_TURN)
        for turn, lane in enumerate(lanes):
            lane.left_out = True
            if room > 0:
                wave = lane.source.gather(max(1, room // (len(lanes) - turn)))
                lane.left_out, lane.served_at = wave.left_out, self._batches
                if rows := len(wave.leaves):
                    room -= rows
                    demands.append(Demand(lane.source, wave))
        # If the last lane was not hungry after all, nobody has been offered what it left.
        if room > 0 and (hungry := list(filter(_LEFT_OUT, lanes))) and not lanes[-1].left_out:
            return self._share_out(hungry, room, demands)
        return room

    def _source(self, kind: Hashable, job: AnyJob) -> Source:
        if kind in self._spares:
            return self._spares.pop(kind)
        if isinstance(job, AnytimeJob):
            return self._trees.take(job.tree_key)
        if isinstance(job, Job):
            return job.config.new_forest(self._game)
        if isinstance(job, PositionJob):
            return PositionQueue(self._game)
        return TensorQueue(job.rows.layout)


def _kind(job: AnyJob) -> Hashable:
    """Jobs of one kind can share a source."""
    if isinstance(job, AnytimeJob):
        return job
    return cast(Hashable, type(job.config if isinstance(job, Job) else job))
