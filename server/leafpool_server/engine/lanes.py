"""The jobs of one engine, by whose they are and by kind."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias, cast

from leafpool_search import Game, LeafpoolError
from leafpool_search.anytime import AnytimeJob, AnytimeSearch
from leafpool_search.forest import Job
from leafpool_server.engine.dealer import Dealer, Demand, Lane, Source
from leafpool_server.engine.evaluation_queue import (
    PositionJob,
    PositionQueue,
    TensorJob,
    TensorQueue,
)
from leafpool_server.engine.kept_trees import KeptTrees
from leafpool_server.engine.room import Room
from leafpool_server.settings import MEGABYTE

AnyJob: TypeAlias = Job | PositionJob | TensorJob
# Arenas never shrink, so a forest that grew past this is dropped when it falls idle.
MAX_IDLE_BYTES = 64 * MEGABYTE


class Share(NamedTuple):
    """Whose work this is. Each share of one priority gets an equal part of a batch."""

    background: bool = False
    client: Hashable = None


class Lanes:
    """A lane holds the jobs of one share and one kind, for as long as there are any."""

    def __init__(self, game: Game, trees: KeptTrees) -> None:
        self._game, self._trees = game, trees
        self._lanes: dict[tuple[Share, Hashable], Lane] = {}
        self._spares: dict[Hashable, Source] = {}  # idle, with their arenas, by kind
        self._dealer = Dealer()
        self.arrived = 0  # leaves that interactive jobs have brought since the last batch

    @property
    def left_out(self) -> bool:
        return self._dealer.left_out

    def admit(self, share: Share, jobs: Sequence[AnyJob], bytes_in_use: int) -> None:
        by_kind: dict[Hashable, list[AnyJob]] = {}
        for job in jobs:
            by_kind.setdefault(_kind(job), []).append(job)
        if not share.background:
            self.arrived += sum([1 if isinstance(job, Job) else len(job.rows) for job in jobs])
        for kind, alike in by_kind.items():
            if (lane := self._lanes.get((share, kind))) is None:
                source = self._source(kind, alike[0])
                lane = self._lanes[share, kind] = self._dealer.new_lane(source)
            lane.source.admit(alike)
            lane.grew_large |= bytes_in_use > MAX_IDLE_BYTES

    def cancel(self, share: Share, job: AnyJob, error: LeafpoolError) -> None:
        self._lanes[share, _kind(job)].source.cancel(job, error)

    def gather(self, room: Room) -> list[Demand]:
        self.arrived = 0
        interactive: list[Lane] = []
        background: list[Lane] = []
        for (share, _), lane in self._lanes.items():
            (background if share.background else interactive).append(lane)
        return self._dealer.deal(interactive, background, room)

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
