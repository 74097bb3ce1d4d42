"""States that live in workers. A call is one round trip to each, and they work at the same time."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from leafpool_search.arrays import grown, move_records, opaque, picked
from leafpool_search.compiled import INT, Bools, Bytes, Ints, Records
from leafpool_search.core.game import Game, Position, States
from leafpool_search.core.views import BLANK_VIEW, STAY, Views, staying
from leafpool_search.plugin.remote_store import NEVER, ORIGIN, Lineage, Part, Question, RemoteStore
from leafpool_search.plugin.steppers import Steppers

_Result = TypeVar("_Result")
_NO_INPUTS: tuple[Ints, list[Part]] = (np.zeros(0, INT), [])


class WorkerStates(States):
    """A root and all that is stepped from it are in one worker.

    A state is lost if its replay after a crash came out differently, which takes a game with
    chance. It then refuses every step and has zero inputs.
    """

    has_labels = True

    def __init__(self, game: Game, steppers: Steppers) -> None:
        super().__init__(game)
        self._steppers, self._tenant = steppers, steppers.new_tenant()
        self._lineage = Lineage(game, self.failures)
        self._stores: dict[int, RemoteStore] = {}  # by the number of the worker
        self._inputs = _NO_INPUTS  # the leaves of the last step, and each worker's inputs of them
        self.slot_bytes = ORIGIN.itemsize + steppers.state_bytes

    @property
    def slot_arrays(self) -> Sequence[Records]:
        return (self._lineage.origins,)

    def reserve(self, slots: int) -> None:
        self._lineage.origins = grown(self._lineage.origins, slots)

    def load(self, slots: Ints, positions: Sequence[Position]) -> None:
        """Record each root's script. A worker gets a root only when it is first used."""
        origins, scripts = self._lineage.origins, [each.state.script for each in positions]
        self._lineage.scripts.update(zip(slots.tolist(), scripts, strict=True))
        # A self-play game keeps its slot, and its last worker need not replay it from the start.
        workers = self._steppers.place(self._tenant, origins["worker"][slots].tolist())
        for number in set(workers) - self._stores.keys():
            self._stores[number] = RemoteStore(self._lineage, self._steppers.all[number], number)
        roots = np.zeros(len(slots), ORIGIN)
        roots["step"], roots["root"] = staying(slots), slots
        roots["worker"], roots["generation"] = workers, NEVER
        opaque(origins)[slots], self._inputs = opaque(roots), _NO_INPUTS

    def release(self, roots: Sequence[int]) -> None:
        slots = np.array(roots, INT)
        self._on_each_worker(slots, lambda store: store.release(slots))
        workers = self._lineage.origins["worker"][slots].tolist()
        for root, worker in zip(roots, workers, strict=True):
            del self._lineage.scripts[root]
            self._tenant.roots[worker] -= 1
            self.failures.pop(root, None)

    def compact(self, dropped: Ints, sources: Ints, targets: Ints, parents: Ints) -> None:
        self._on_each_worker(
            np.concatenate([dropped, sources]),
            lambda store: store.compact(dropped, sources, targets, parents),
        )
        move_records(origins := self._lineage.origins, sources, targets)
        origins["step"]["parent"][targets], origins["step"]["child"][targets] = parents, targets

    def _step(self, steps: Records, out: Views, keyed: bool) -> None:
        origins, rows = self._lineage.origins, out.rows
        moves = picked(steps, (steps["action"] != STAY).nonzero()[0])
        parents, children = moves["parent"].astype(np.intp), moves["child"].astype(np.intp)
        opaque(origins["step"])[children] = opaque(moves)
        for inherited in (origins["root"], origins["worker"]):
            inherited[children] = inherited[parents]
        parts = self._ask(
            steps["parent"], lambda store, at: store.step(picked(steps, at), keyed), children
        )
        origins["lost"][children] = origins["lost"][parents]
        if _is_whole(parts, len(steps)):
            theirs, actions, labels = parts[0].answer.views
            opaque(rows)[:], out.actions[: len(actions)] = opaque(theirs), actions
            opaque(out.labels)[: len(labels)] = opaque(labels)
        else:
            _interleave(parts, out)
            rows["refused"] |= origins["lost"][steps["child"]]
        if keyed:
            origins["key"][steps["child"]] = rows["key"]
        else:
            self._keep_inputs(steps["child"], rows["action_count"] > 0, parts)

    def encode(self, slots: Ints) -> Bytes:
        (leaves, parts), self._inputs = self._inputs, _NO_INPUTS
        if not np.array_equal(slots, leaves):
            parts = self._ask(slots, lambda store, places: store.call("encode", slots[places]))
        if _is_whole(parts, len(slots)):
            whole: Bytes = parts[0].answer.unpack()
            return whole
        inputs = np.zeros((len(slots), self.game.layout.row_bytes), np.uint8)
        for places, rows in parts:
            inputs[places] = rows.unpack()
        return inputs

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        names = np.full(len(slots), "", object)
        for places, answer in self._ask(
            slots, lambda store, at: store.call("action_names", slots[at], actions[at])
        ):
            names[places] = np.fromiter(answer, object)
        return list(names.tolist())

    def _keep_inputs(self, children: Ints, goes_on: Bools, parts: Sequence[Part]) -> None:
        """Keep the inputs that came with a step, which spares `encode` its round trip."""
        places = goes_on.cumsum(dtype=INT) - 1
        kept = [Part(places[at[goes_on[at]]], answer.inputs) for at, answer in parts]
        self._inputs = children[goes_on], kept

    def _ask(self, slots: Ints, question: Question, written: Ints | None = None) -> list[Part]:
        parts = self._on_each_worker(slots, lambda store: store.ask(slots, question, written))
        self.slot_bytes = ORIGIN.itemsize + self._steppers.state_bytes
        return [part for part in parts if part]

    def _on_each_worker(self, slots: Ints, task: Callable[[RemoteStore], _Result]) -> list[_Result]:
        """Run `task` at once for each worker that has some of `slots`, the first on this thread."""
        self._inputs = _NO_INPUTS  # The task may change what the slots hold.
        stores = [store for number, store in self._stores.items() if self._tenant.roots[number]]
        if len(stores) > 1:
            stores = [store for store in stores if len(store.own(slots))]
        others = [store.worker.thread.submit(task, store) for store in stores[1:]]
        return [*map(task, stores[:1]), *[other.result() for other in others]]


def _is_whole(parts: Sequence[Part], count: int) -> bool:
    return len(parts) == 1 and len(parts[0].places) == count


def _interleave(parts: Sequence[Part], out: Views) -> None:
    """Write the workers' views in the order of the steps. A step that none took stays blank."""
    rows = out.rows
    opaque(rows)[:] = opaque(BLANK_VIEW)
    for places, (views, _) in parts:
        opaque(rows)[places] = opaque(views.rows)
    rows["first_action"] = rows["action_count"].cumsum() - rows["action_count"]
    for places, ((theirs, actions, labels), _) in parts:
        shifts = rows["first_action"][places] - theirs["first_action"]
        targets = np.arange(len(actions)) + shifts.repeat(theirs["action_count"])
        out.actions[targets] = actions
        opaque(out.labels)[targets[: len(labels)]] = opaque(labels)
