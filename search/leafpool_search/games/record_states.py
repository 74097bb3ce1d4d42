"""The store of a small game, whose every state is one record."""

from collections.abc import Sequence

import numpy as np

from leafpool_search.compiled import Ints, Records, grown, put_records
from leafpool_search.game import Game, Position, States


class RecordStates(States):
    """A position's `state` is the bytes of its record, and an action always has the same name."""

    def __init__(self, game: Game, dtype: np.dtype[np.void], names: Sequence[str]) -> None:
        super().__init__(game)
        self._states: Records = np.zeros(0, dtype)
        self._names = np.array(names, dtype=object)

    def reserve(self, slots: int) -> None:
        self._states = grown(self._states, slots)

    def load(self, slots: Ints, positions: Sequence[Position]) -> None:
        put_records(self._states, slots, [position.state for position in positions])

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        names: list[str] = self._names.take(actions).tolist()
        return names
