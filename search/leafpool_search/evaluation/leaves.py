"""What searches ask of a network, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from leafpool_search.compiled import FLOAT, Bools, Bytes, Floats, Ints
from leafpool_search.evaluation.layout import InputLayout

_ONE_ZERO = np.zeros(1, np.int32)


@dataclass(slots=True)
class Leaves:
    """Positions to evaluate. Row i wants the logits `actions[offsets[i]:offsets[i + 1]]`."""

    layout: InputLayout
    inputs: Bytes  # [rows, layout.row_bytes]
    offsets: Ints  # [rows + 1], from 0
    actions: Ints  # [offsets[-1]]
    logit_count: int | None = None  # the width of the game's policy, where that is known

    @staticmethod
    def empty(layout: InputLayout) -> "Leaves":
        inputs = np.zeros((0, layout.row_bytes), np.uint8)
        return Leaves(layout, inputs, np.zeros(1, np.int32), np.zeros(0, np.int32))

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def nbytes(self) -> int:
        return self.inputs.nbytes + self.offsets.nbytes + self.actions.nbytes

    def action_counts(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def action_rows(self) -> Ints:
        """Return the row that each of `actions` belongs to."""
        return np.arange(len(self), dtype=np.int32).repeat(self.action_counts())

    def between(self, start: int, stop: int) -> "Leaves":
        """Return rows `start` to `stop`, which share this object's memory."""
        if stop - start == len(self.inputs):
            return self
        offsets = self.offsets[start : stop + 1]
        actions = self.actions[offsets[0] : offsets[-1]]
        inputs = self.inputs[start:stop]
        return Leaves(self.layout, inputs, offsets - offsets[0], actions, self.logit_count)

    def where(self, chosen: Bools) -> "Leaves":
        """Return a copy of the rows that a mask chooses."""
        counts = self.action_counts()
        offsets = np.concatenate([_ONE_ZERO, counts[chosen]]).cumsum(dtype=np.int32)
        actions = self.actions[chosen.repeat(counts)]
        return Leaves(self.layout, self.inputs[chosen], offsets, actions, self.logit_count)

    @staticmethod
    def join(parts: Sequence["Leaves"]) -> "Leaves":
        """Concatenate the rows of `parts`, which all have the same layout."""
        if len(parts) == 1:
            return parts[0]
        counts = np.concatenate([_ONE_ZERO, *[part.action_counts() for part in parts]])
        return Leaves(
            parts[0].layout,
            np.concatenate([part.inputs for part in parts]),
            counts.cumsum(dtype=np.int32),
            np.concatenate([part.actions for part in parts]),
            parts[0].logit_count,
        )


@dataclass(slots=True)
class Evaluations:
    """The answer to `Leaves`, as contiguous float32 arrays."""

    logits: Floats  # parallel to `Leaves.actions`
    values: Floats  # [rows], for the player to move
    auxiliary: Floats | None = None  # [rows]: a second value head, if the network has one
    cached: Bools | None = None  # [rows]: true where the cache answered
    # If so, the search replaces `logits` and `values` by those of random playouts.
    play_out: bool = field(default=False, kw_only=True)

    @staticmethod
    def of_outputs(leaves: Leaves, logits: ArrayLike, *values: ArrayLike) -> "Evaluations":
        """Pick the legal actions' logits from a network's outputs, and copy its value heads."""
        legal = np.asarray(logits, FLOAT)[leaves.action_rows(), leaves.actions]
        heads: list[Any] = [np.asarray(head, FLOAT).reshape(len(leaves)).copy() for head in values]
        return Evaluations(legal, *heads)

    @staticmethod
    def join(parts: Sequence["Evaluations"]) -> "Evaluations":
        """Join a network's answers to the parts of some leaves."""
        second = [part.auxiliary for part in parts if part.auxiliary is not None]
        return Evaluations(
            np.concatenate([part.logits for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate(second) if second else None,
        )

    def split(self, parts: Sequence[Leaves]) -> list["Evaluations"]:
        """Split the evaluations of `Leaves.join(parts)` into those of each part."""
        if len(parts) == 1:
            return [self]
        pieces = []
        rows = actions = slice(0, 0)
        for part in parts:
            rows = slice(rows.stop, rows.stop + len(part))
            actions = slice(actions.stop, actions.stop + len(part.actions))
            auxiliary = None if self.auxiliary is None else self.auxiliary[rows]
            cached = None if self.cached is None else self.cached[rows]
            pieces.append(Evaluations(self.logits[actions], self.values[rows], auxiliary, cached))
        return pieces


Evaluator: TypeAlias = Callable[[Leaves], Evaluations]


class BatchCost(NamedTuple):
    """The seconds that one call of an evaluator takes, as a linear function of its rows."""

    fixed: float
    per_row: float

    def seconds(self, rows: int) -> float:
        return self.fixed + self.per_row * rows


def uniform(leaves: Leaves) -> Evaluations:
    """Return zero logits and zero values, as an evaluator that knows nothing."""
    return Evaluations(np.zeros(len(leaves.actions), FLOAT), np.zeros(len(leaves.inputs), FLOAT))


def playouts(leaves: Leaves) -> Evaluations:
    """Have the search evaluate each leaf by seeded random playouts."""
    evaluations = uniform(leaves)
    evaluations.play_out = True
    return evaluations
