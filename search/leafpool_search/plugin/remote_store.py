"""The states that one worker holds for one `WorkerStates`, and the way back after a crash.

The worker marks the root that it works on, so its death fails that root alone. The other roots'
states died with it, but each slot's step is on record here, and is played again when needed.
"""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from leafpool_search.compiled import Bools, Ints, Records, record
from leafpool_search.core.game import Game
from leafpool_search.core.views import LABEL, STAY, STEP, VIEW, Views
from leafpool_search.errors import GameError, LeafpoolError
from leafpool_search.plugin.packing import PackedRows, logit_dtype
from leafpool_search.plugin.process import WorkerLostError
from leafpool_search.plugin.replay import Script
from leafpool_search.plugin.status import NO_ROOT
from leafpool_search.plugin.steppers import Stepper

ORIGIN = record(
    step=STEP,  # the step that made the slot's state; a root's is STAY
    key=np.uint64,  # the key of the state's view
    root=np.int32,
    generation=np.int32,  # the worker has the state if this is its own `generation`
    worker=np.int8,  # the number of the root's worker
    lost=np.bool_,  # the step came out otherwise when it was played again
)
NEVER = 0  # no worker has this generation

_log = logging.getLogger(__name__)

# It is asked of a store, about those of the caller's items that are at the given places.
Question: TypeAlias = Callable[["RemoteStore", Ints], Any]


class Part(NamedTuple):
    """One worker's answer, and the places of the items that it is about."""

    places: Ints
    answer: Any


class Stepped(NamedTuple):
    """A worker's views. Unless they are keyed, the inputs of those with actions come along."""

    views: Views
    inputs: PackedRows | None


@dataclass
class Lineage:
    """How every state came about. The stores share it, and each writes only of its own roots."""

    game: Game
    failures: dict[int, LeafpoolError]  # by root
    scripts: dict[int, Script] = field(default_factory=dict)  # by root
    origins: Records = field(default_factory=lambda: np.zeros(0, ORIGIN))  # by slot


class RemoteStore:
    """Each public method is given the whole of a call, and does this worker's part of it."""

    def __init__(self, lineage: Lineage, worker: Stepper, number: int) -> None:
        self.worker, self._number = worker, number
        self._lineage, self._store = lineage, worker.new_store(self)

    def own(self, slots: Ints) -> Ints:
        """Return the places of those `slots` that belong to this worker."""
        places: Ints = (self._lineage.origins["worker"][slots] == self._number).nonzero()[0]
        return places

    def release(self, roots: Ints) -> None:
        with self.worker.lock, contextlib.suppress(GameError):  # A dead worker holds nothing.
            if held := roots[self._holds(roots)].tolist():
                self.call("release", held)

    def compact(self, dropped: Ints, sources: Ints, targets: Ints, parents: Ints) -> None:
        with self.worker.lock, contextlib.suppress(GameError):
            held, dropped = self._holds(sources), dropped[self._holds(dropped)]
            if len(dropped) or held.any():
                self.call("compact", dropped, sources[held], targets[held], parents[held])

    def ask(self, slots: Ints, question: Question, written: Ints | None = None) -> Part | None:
        """Ask about those of `slots` that are usable, if any. The question may write `written`."""
        worker, lineage, unexplained = self.worker, self._lineage, 0
        origins, places = lineage.origins, self.own(slots)
        slots = slots[places]
        written = None if written is None else written[self.own(written)]
        with worker.lock:
            worker.tidy()
            while True:
                try:
                    if written is not None:  # a step may stay at the child of one before it
                        origins["generation"][written] = worker.generation
                        origins["lost"][written] = False
                    self._restore(slots)
                    usable = places[self._usable(slots)]
                    return Part(usable, question(self, usable)) if len(usable) else None
                except LeafpoolError as error:
                    root = error.root if isinstance(error, WorkerLostError) else NO_ROOT
                    if root in lineage.scripts and root not in lineage.failures:
                        self._fail([root], error)
                    elif (unexplained := unexplained + 1) > 1:  # once may be a kill from outside
                        self._fail(np.unique(origins["root"][slots]).tolist(), error)

    def step(self, steps: Records, keyed: bool) -> Stepped:
        *data, inputs = self.call("step", steps.tobytes(), keyed)
        arrays: Any = map(np.frombuffer, data, (VIEW, logit_dtype(self._lineage.game), LABEL))
        return Stepped(Views(*arrays), inputs)

    def call(self, method: str, *arguments: Any) -> Any:
        answer, failures, self.worker.measure = self.worker.call(
            "use_store", self._store, method, *arguments
        )
        self._lineage.failures.update(failures)
        return answer

    def _holds(self, slots: Ints) -> Bools:
        origins = self._lineage.origins
        held: Bools = origins["generation"][slots] == self.worker.generation
        held &= origins["worker"][slots] == self._number
        return held

    def _has_failed(self, slots: Ints) -> Bools:
        return np.isin(self._lineage.origins["root"][slots], list(self._lineage.failures))

    def _usable(self, slots: Ints) -> Bools:
        usable: Bools = ~self._lineage.origins["lost"][slots]
        return usable & ~self._has_failed(slots) if self._lineage.failures else usable

    def _restore(self, slots: Ints) -> None:
        """Give the worker those of `slots` that it lacks, after their ancestors."""
        origins, scripts, levels = self._lineage.origins, self._lineage.scripts, []
        while len(slots := self._missing(slots)):
            levels.append(slots)
            steps = origins["step"][slots]
            slots = steps["parent"][steps["action"] != STAY]
        for level in map(self._missing, reversed(levels)):
            steps = origins["step"][level]
            if len(roots := level[steps["action"] == STAY]):
                self.call("load", roots, [tuple(scripts[root]) for root in roots.tolist()])
            if len(roots) < len(level):
                self._play_again(steps[steps["action"] != STAY])
            origins["generation"][level] = self.worker.generation

    def _missing(self, slots: Ints) -> Ints:
        missing: Ints = slots[self._lineage.origins["generation"][slots] != self.worker.generation]
        if len(missing) and self._lineage.failures:
            missing = missing[~self._has_failed(missing)]
        return np.unique(missing) if len(missing) > 1 else missing

    def _play_again(self, steps: Records) -> None:
        origins, chance = self._lineage.origins, self._lineage.game.chance
        origins["lost"][steps["child"]] = True
        if len(steps := steps[self._usable(steps["parent"])]):
            changed = self.step(steps, chance).views.rows["key"] != origins["key"][steps["child"]]
            origins["lost"][steps["child"]] = changed & chance

    def _fail(self, roots: Sequence[int], error: LeafpoolError) -> None:
        if isinstance(error, WorkerLostError):
            error = GameError(f"the game {self._lineage.game.name} {error}")
        _log.error("%s", error)
        for root in roots:
            self._lineage.failures.setdefault(root, error)
