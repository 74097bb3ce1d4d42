"""States that live in a worker: one round trip for each call, and a way back after a crash.

The worker marks the root that it works on, so its death fails that root alone. The other roots'
states died with it, but each slot's step is on record here, and is played again when needed.
"""

import collections
import contextlib
import itertools
import logging
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from leafpool_search.arrays import grown, move_records
from leafpool_search.compiled import Bools, Bytes, Ints, Records, record
from leafpool_search.core.game import Game, Position, States
from leafpool_search.core.views import BLANK_VIEW, STAY, STEP, Views
from leafpool_search.errors import GameError, LeafpoolError
from leafpool_search.plugin.process import RulesSpec, Worker, WorkerLimits, WorkerLostError
from leafpool_search.plugin.replay import Script
from leafpool_search.plugin.states import TYPICAL_STATE_BYTES
from leafpool_search.plugin.status import NO_ROOT

ORIGIN = record(
    step=STEP,  # the step that made the slot's state; a root's is STAY
    key=np.uint64,  # the key of the state's view
    root=np.int32,
    generation=np.int32,  # the worker has the state if this is its own `generation`
    lost=np.bool_,  # the step came out otherwise when it was played again
)
NEVER = 0  # no worker has this generation

_log = logging.getLogger(__name__)


class Stepper(Worker):
    """The worker that all `WorkerStates` of a game share. Each has a numbered store there."""

    def __init__(self, spec: RulesSpec, limits: WorkerLimits) -> None:
        super().__init__(spec, limits)
        self.state_bytes = TYPICAL_STATE_BYTES  # The worker measures this as it runs.
        self._numbers = itertools.count()
        self._unowned: collections.deque[int] = collections.deque()

    def new_store(self, owner: States) -> int:
        # The collector may run in the middle of a call, so it only leaves a note.
        weakref.finalize(owner, self._unowned.append, number := next(self._numbers))
        return number

    def tidy(self) -> None:
        with contextlib.suppress(GameError):  # a worker that dies of this holds nothing either
            while self._unowned:
                self.call("drop_store", self._unowned.popleft())


class WorkerStates(States):
    """States that a worker holds.

    A state is lost if its replay after a crash came out differently, which takes a game with
    chance. It then refuses every step and has zero inputs.
    """

    has_labels = True

    def __init__(self, game: Game, stepper: Stepper) -> None:
        super().__init__(game)
        self._worker, self._store = stepper, stepper.new_store(self)
        self._origins = np.zeros(0, ORIGIN)
        self._scripts: dict[int, Script] = {}  # by root
        self.slot_bytes = ORIGIN.itemsize + stepper.state_bytes

    @property
    def slot_arrays(self) -> Sequence[Records]:
        return (self._origins,)

    def reserve(self, slots: int) -> None:
        self._origins = grown(self._origins, slots)

    def load(self, slots: Ints, positions: Sequence[Position]) -> None:
        """Record each root's script. The worker gets a root only when it is first used."""
        for root, position in zip(slots.tolist(), positions, strict=True):
            self._scripts[root] = position.state.script
            self._origins[root] = ((0, root, STAY, root), 0, root, NEVER, False)

    def release(self, roots: Sequence[int]) -> None:
        with self._worker.lock, contextlib.suppress(GameError):
            if held := [
                root
                for root in roots
                if self._origins["generation"][root] == self._worker.generation
            ]:
                self._call("release", held)
        for root in roots:
            del self._scripts[root]
            self.failures.pop(root, None)

    def compact(self, dropped: Ints, sources: Ints, targets: Ints, parents: Ints) -> None:
        origins = self._origins
        with self._worker.lock, contextlib.suppress(GameError):  # A dead worker holds nothing.
            held = origins["generation"][sources] == self._worker.generation
            dropped = dropped[origins["generation"][dropped] == self._worker.generation]
            if len(dropped) or held.any():
                self._call("compact", dropped, sources[held], targets[held], parents[held])
        move_records(origins, sources, targets)
        origins["step"]["parent"][targets], origins["step"]["child"][targets] = parents, targets

    def _step(self, steps: Records, out: Views, keyed: bool) -> None:
        origins, moves = self._origins, steps[steps["action"] != STAY]
        parents, children = moves["parent"], moves["child"]
        origins["step"][children], origins["root"][children] = moves, origins["root"][parents]

        def take(usable: Bools) -> Any:
            return self._call("step", steps[usable], keyed)

        taken, answer = self._ask(steps["parent"], take, written=children)
        origins["lost"][children] = origins["lost"][parents]
        rows = out.rows
        rows[:] = BLANK_VIEW
        if answer is not None:
            rows[taken], out.actions[: len(answer[1])], out.labels[: len(answer[2])] = answer
        origins["key"][steps["child"]] = rows["key"]
        if not taken.all():
            rows["first_action"] = rows["action_count"].cumsum() - rows["action_count"]
            rows["refused"] |= origins["lost"][steps["child"]]

    def encode(self, slots: Ints) -> Bytes:
        usable, rows = self._ask(slots, lambda usable: self._call("encode", slots[usable]))
        inputs = np.zeros((len(slots), self.game.layout.row_bytes), np.uint8)
        if rows is not None:
            inputs[usable] = rows
        return inputs

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        usable, names = self._ask(
            slots, lambda usable: self._call("action_names", slots[usable], actions[usable])
        )
        found = iter(names or ())
        return [next(found) if named else "" for named in usable.tolist()]

    def _ask(
        self, slots: Ints, question: Callable[[Bools], Any], written: Ints | None = None
    ) -> tuple[Bools, Any]:
        """Return which of `slots` are usable, and the answer to `question` on those, if any."""
        worker, unexplained = self._worker, 0
        with worker.lock:
            worker.tidy()
            while True:
                try:
                    if written is not None:  # a step may stay at the child of one before it
                        self._origins["generation"][written] = worker.generation
                        self._origins["lost"][written] = False
                    self._restore(slots)
                    usable = self._usable(slots)
                    return usable, question(usable) if usable.any() else None
                except LeafpoolError as error:
                    root = error.root if isinstance(error, WorkerLostError) else NO_ROOT
                    if root in self._scripts and root not in self.failures:
                        self._fail([root], error)
                    elif (unexplained := unexplained + 1) > 1:  # once may be a kill from outside
                        self._fail(np.unique(self._origins["root"][slots]).tolist(), error)

    def _usable(self, slots: Ints) -> Bools:
        usable: Bools = ~self._origins["lost"][slots]
        if self.failures:
            usable &= ~np.isin(self._origins["root"][slots], list(self.failures))
        return usable

    def _restore(self, slots: Ints) -> None:
        """Give the worker those of `slots` that it lacks, after their ancestors."""
        levels = []
        while len(slots := self._missing(slots)):
            levels.append(slots)
            steps = self._origins["step"][slots]
            slots = steps["parent"][steps["action"] != STAY]
        for level in map(self._missing, reversed(levels)):
            steps = self._origins["step"][level]
            if len(roots := level[steps["action"] == STAY]):
                self._call("load", roots, [self._scripts[root] for root in roots.tolist()])
            self._play_again(steps[steps["action"] != STAY])
            self._origins["generation"][level] = self._worker.generation

    def _missing(self, slots: Ints) -> Ints:
        missing: Ints = slots[self._origins["generation"][slots] != self._worker.generation]
        if len(missing) == 0:
            return missing
        return np.unique(missing[~np.isin(self._origins["root"][missing], list(self.failures))])

    def _play_again(self, steps: Records) -> None:
        self._origins["lost"][steps["child"]] = True
        if len(steps := steps[self._usable(steps["parent"])]):
            rows, *_ = self._call("step", steps, self.game.chance)
            changed = rows["key"] != self._origins["key"][steps["child"]]
            self._origins["lost"][steps["child"]] = changed & self.game.chance

    def _call(self, method: str, *arguments: Any) -> Any:
        worker = self._worker
        answer, failures, worker.state_bytes = worker.call(
            "use_store", self._store, method, *arguments
        )
        self.slot_bytes = ORIGIN.itemsize + worker.state_bytes
        self.failures.update(failures)
        return answer

    def _fail(self, roots: Sequence[int], error: LeafpoolError) -> None:
        if isinstance(error, WorkerLostError):
            error = GameError(f"the game {self.game.name} {error}")
        _log.error("%s", error)
        for root in roots:
            self.failures.setdefault(root, error)
