"""The states of a compiled game, each of which is one record."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leafpool_search.arrays import grown, move_records
from leafpool_search.compiled import (
    BYTE,
    INT,
    WORD,
    Bytes,
    Ints,
    Records,
    Words,
    keeps_gil,
)
from leafpool_search.compiled_game.compiler import Kernels
from leafpool_search.compiled_game.faults import kernel_fault
from leafpool_search.compiled_game.kernels import NOT_STARTED
from leafpool_search.compiled_game.layout import place_of
from leafpool_search.compiled_game.rules import CompiledRules
from leafpool_search.core.game import Game, Position, States
from leafpool_search.core.referee import STATUS, Opening, Referee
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

    def __init__(self, game: Game, rules: CompiledRules, kernels: Kernels, work: np.dtype) -> None:
        super().__init__(game)
        self._kernels, self._works = kernels, np.zeros(1, work)
        # These are the fields `index` and `calling`, which NumPy would be slow to write.
        self._cursor = self._works.view(INT)[place_of(work, "index") :].data
        self._states: Records = np.zeros(0, work["state"])
        self._root_place = place_of(work["state"], "_root")
        self._numbers = self._as_numbers(self._states)
        self.slot_bytes = self._states.itemsize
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
        rows = out.rows
        for i in self._run(self._kernels.step, steps, rows, out.actions, keyed):
            start = rows["first_action"][i - 1] + rows["action_count"][i - 1] if i else 0
            rows[["first_action", "action_count", "value", "mover"]][i] = start, 0, 0.0, 0

    def encode(self, slots: Ints) -> Bytes:
        rows = np.empty((len(slots), self.game.layout.row_bytes // WORD.itemsize), WORD)
        for i in self._run(self._kernels.encode, slots, rows):
            rows[i] = 0
        return rows.view(BYTE)

    def play_out(self, slots: Ints, leaves: Leaves, seeds: Words) -> Evaluations:
        out = uniform(leaves)
        arrays = leaves.offsets, leaves.actions, out.logits, out.values
        for _ in self._run(self._kernels.play_out, slots, seeds, *arrays):
            pass  # A leaf that fails keeps its zeros.
        return out

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        names: list[str] = self._names.take(actions).tolist()
        return names

    def begin_games(self, roots: Ints, opening: Opening) -> None:
        try:
            opening.position.state.require_seen("since self-play plays both sides")
        except InvalidInputError as error:
            self.failures.update(dict.fromkeys(roots.tolist(), error))

    def move_codes(self, slots: Ints, actions: Ints) -> Ints:
        return actions

    def play(self, roots: Ints, codes: Ints) -> Records:
        statuses = np.zeros(len(roots), STATUS)
        for i in self._run(self._kernels.play_moves, roots, codes, statuses):
            statuses[i] = 0
        return statuses

    def chance_codes(self, roots: Ints, fractions: NDArray[np.float64]) -> Ints:
        codes = np.empty(len(roots), INT)
        for i in self._run(self._kernels.draw_outcomes, roots, fractions, codes):
            codes[i] = 0
        return codes

    def _run(self, kernel: Callable[..., None], items: Records, *others: object) -> Iterator[int]:
        """Run a kernel over slots or steps, and yield the index of each that fails its root."""
        cursor, first = self._cursor, 0
        while first < len(items):
            cursor[0], cursor[1] = first, NOT_STARTED
            try:
                kernel(self._states, self._works, items, *others)
                return
            except Exception as error:
                failure = kernel_fault(self.game.name, self._works, error)
            first = len(items) if cursor[1] == NOT_STARTED else cursor[0] + 1
            for i in range(cursor[0], first):
                slot = items["parent"][i] if items.dtype.names else items[i]
                self.failures.setdefault(int(self._states["_root"][slot]), failure)
                yield i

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
