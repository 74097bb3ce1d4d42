"""The store of a small game, whose every state is one record."""

from collections.abc import Sequence

import numpy as np

from leafpool_search.arrays import grown, move_records
from leafpool_search.compiled import Ints, Records, generic
from leafpool_search.core.game import Game, Position, States
from leafpool_search.core.referee import Referee


@generic
def _load(states: Records, slots: Ints, roots: Records) -> None:
    for index, slot in enumerate(slots):
        states[slot] = roots[index]


class RecordStates(States, Referee):
    """A position's `state` is the bytes of its record, and an action is its own move code."""

    def __init__(self, game: Game, dtype: np.dtype[np.void], names: Sequence[str]) -> None:
        super().__init__(game)
        self._states: Records = np.zeros(0, dtype)
        self.move_names = self._names = np.array(names, dtype=object)
        self.slot_bytes = dtype.itemsize

    @property
    def slot_arrays(self) -> Sequence[Records]:
        return (self._states,)

    def reserve(self, slots: int) -> None:
        self._states = grown(self._states, slots)

    def load(self, slots: Ints, positions: Sequence[Position]) -> None:
        packed = b"".join([position.state for position in positions])
        _load(self._states, slots, np.frombuffer(packed, self._states.dtype))

    def compact(self, dropped: Ints, sources: Ints, targets: Ints, parents: Ints) -> None:
        move_records(self._states, sources, targets)

    def move_codes(self, slots: Ints, actions: Ints) -> Ints:
        return actions

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        names: list[str] = self._names.take(actions).tolist()
        return names
