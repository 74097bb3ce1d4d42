"""The states of a compiled game, each of which is one record."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leafpool_search.arrays import grown, move_records
from leafpool_search.compiled import (
    BYTE,
    INT,
    Bytes,
    Ints,
    Records,
    Words,
    keeps_gil,
)
from leafpool_search.compiled_game.faults import kernel_fault
from leafpool_search.compiled_game.kernels import NOT_STARTED
from leafpool_search.compiled_game.layout import place_of
from leafpool_search.compiled_game.rules import CompiledRules
from leafpool_search.core.game import Game, Position, States
from leafpool_search.core.referee import OPENED, STATUS, Opening, Referee
from leafpool_search.core.views import Views
from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.evaluation.leaves import Evaluations, Leaves, uniform


class Snapshot(NamedTuple):
    """The `state` of a compiled game's `Position`."""

    record: bytes
    payoff: float | None
    unseen: tuple[int, str] | None  # This is the first move that stands for an unseen outcome.

    def require_seen(self, reason: str) -> None:
        if self.unseen:
            number, name = self.unseen
            raise InvalidInputError(
                f"moves[{number}]: {quoted(name)} must be spelled out, {reason}"
            )


class CompiledStates(States, Referee):
    """An action is its own move code."""

    def __init__(
        self, game: Game, rules: CompiledRules, kernels: ModuleType, work: np.dtype
    ) -> None:
        super().__init__(game)
        self._kernels, self._works = kernels, np.zeros(1, work)
        self._states: Records = np.zeros(0, work["state"])
        self._root_place = place_of(work["state"], "_root")
        self._numbers = self._as_numbers(self._states)
        self.slot_bytes, self._row_bytes = self._states.itemsize, game.layout.row_bytes
        self.move_names = self._names = np.array([*rules.actions, *rules.outcomes], object)
        self.rule_names = ("", *rules.endings)

    @property
    def slot_arrays(self) -> Sequence[Records]:
        return (self._states,)

    def reserve(self, slots: int) -> None:
        if slots > len(self._states):
            self._states = grown(self._states, slots)
            self._numbers = self._as_numbers(self._states)

    def load(self, slots: Ints, positions: Sequence[Position]) -> None:
        records = np.frombuffer(b"".join([position.state.record for position in positions]), INT)
        _load(self._numbers, slots, records, self._root_place)

    def release(self, roots: Sequence[int]) -> None:
        for root in roots if self.failures else ():
            self.failures.pop(root, None)

    def compact(self, dropped: Ints, sources: Ints, targets: Ints, parents: Ints) -> None:
        move_records(self._states, sources, targets)

    def _step(self, steps: Records, out: Views, keyed: bool) -> None:
        arguments = self._states, self._works, steps, out.rows, out.actions, keyed
        try:
            self._kernels.step(*arguments)
        except Exception as error:
            failed = self._resume(self._kernels.step, arguments, error)
            out.rows["value"][failed] = out.rows["mover"][failed] = 0

    def encode(self, slots: Ints) -> Bytes:
        rows = np.empty((len(slots), self._row_bytes), BYTE)
        return self._fill(self._kernels.encode, (self._states, self._works, slots, rows))

    def play_out(self, slots: Ints, leaves: Leaves, seeds: Words) -> Evaluations:
        out = uniform(leaves)
        arrays = leaves.offsets, leaves.actions, out.logits, out.values
        self._fill(self._kernels.play_out, (self._states, self._works, slots, seeds, *arrays))
        return out

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        names: list[str] = self._names.take(actions).tolist()
        return names

    def begin_games(self, roots: Ints, openings: Sequence[Opening]) -> None:
        for root, opening in zip(roots.tolist(), openings, strict=True):
            try:
                opening.position.state.require_seen("since self-play plays both sides")
            except InvalidInputError as error:
                self.failures[root] = error

    def move_codes(self, slots: Ints, actions: Ints) -> Ints:
        return actions

    def play(self, roots: Ints, codes: Ints) -> Records:
        statuses = np.zeros(len(roots), STATUS)
        arguments = self._states, self._works, roots, codes, statuses
        return self._fill(self._kernels.play_moves, arguments)

    def play_openings(self, roots: Ints, streams: Words, lengths: Ints) -> tuple[Records, Ints]:
        codes, played = np.empty((len(roots), lengths.max()), INT), np.empty(len(roots), OPENED)
        arguments = self._states, self._works, roots, streams, lengths, codes, played
        self._fill(self._kernels.play_openings, arguments)
        return played, codes[np.arange(codes.shape[1]) < played["moves"][:, None]]

    def chance_codes(self, roots: Ints, fractions: NDArray[np.float64]) -> Ints:
        arguments = self._states, self._works, roots, fractions, np.empty(len(roots), INT)
        return self._fill(self._kernels.draw_outcomes, arguments)

    def _fill(self, kernel: Callable[..., None], arguments: tuple[Any, ...]) -> NDArray[Any]:
        """Run a kernel and return its last argument, with zeros for the slots that failed."""
        out: NDArray[Any] = arguments[-1]
        try:
            kernel(*arguments)
        except Exception as error:
            out[self._resume(kernel, arguments, error)] = 0
        return out

    def _resume(self, kernel: Callable[..., None], arguments: Any, error: Exception) -> list[int]:
        """Fail the root of each item at which the kernel raises, and go on after that item.

        Returns the places of those items.
        """
        work, items, failed = self._works[0], arguments[2], list[int]()
        slots = items["parent"] if items.dtype.names else items  # They are steps or slots.
        while True:
            failure, first = kernel_fault(self.game.name, self._works, error), work["index"]
            stop = len(items) if work["calling"] == NOT_STARTED else first + 1
            failed += range(first, stop)
            for root in self._states["_root"][slots[first:stop]].tolist():
                self.failures.setdefault(root, failure)
            work["index"], work["calling"] = stop % len(items), NOT_STARTED
            if stop == len(items):
                return failed
            try:
                kernel(*arguments)
            except Exception as later:
                error = later
            else:
                return failed

    @staticmethod
    def _as_numbers(states: Records) -> Ints:
        """Return the states as rows of numbers, which one kernel can copy for every game."""
        numbers: Ints = states.view(INT).reshape(-1, states.itemsize // INT.itemsize)
        return numbers


@keeps_gil
def _load(states: Ints, slots: Ints, records: Ints, root_place: int) -> None:
    width = states.shape[1]
    for row, slot in enumerate(slots):
        for i in range(width):
            states[slot, i] = records[row * width + i]
        states[slot, root_place] = slot
