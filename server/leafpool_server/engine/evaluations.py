"""`Evaluate` requests, which take turns at the model as the searches of a forest do."""

import abc
import collections
import itertools
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from leafpool_search import EvaluationError, Evaluations, Game, LeafpoolError, Leaves, Position
from leafpool_search.compiled import INT, WORD, Records
from leafpool_search.core.job import Work
from leafpool_search.core.seeds import leaf_seeds
from leafpool_search.core.shares import Quotas
from leafpool_search.evaluation.priors import NOT_FINITE, finite_rows, priors

_Answer = TypeVar("_Answer")


class Assessment(NamedTuple):
    """What a network makes of one position."""

    actions: list[str]
    priors: list[float]
    value: float


class EvaluationJob(Work[list[_Answer]], abc.ABC):
    """Rows to evaluate, which may take several batches."""

    def __init__(self, rows: Any, nbytes: int) -> None:
        self.rows, self.nbytes = rows, nbytes
        self.gathered = self.answered = 0  # These count rows.
        self.pieces: dict[int, list[_Answer]] = {}  # Each is under its first row.

    @abc.abstractmethod
    def new_queue(self) -> "EvaluationQueue[_Answer]": ...


class TensorJob(EvaluationJob[Evaluations]):
    """Its result has a piece for each batch."""

    def __init__(self, leaves: Leaves) -> None:
        super().__init__(leaves, leaves.nbytes)

    def new_queue(self) -> "EvaluationQueue[Evaluations]":
        return _TensorQueue()


class PositionJob(EvaluationJob[Assessment]):
    """Playable positions of one game."""

    def __init__(self, positions: list[Position]) -> None:
        game = positions[0].game
        row_bytes = game.layout.row_bytes + game.typical_actions * INT.itemsize
        super().__init__(positions, len(positions) * row_bytes)

    def new_queue(self) -> "EvaluationQueue[Assessment]":
        return _PositionQueue(self.rows[0].game)


class _Part(NamedTuple):
    job: EvaluationJob[Any]
    rows: slice  # These are in the job.
    place: slice  # They are here in the wave.


class _Wave(NamedTuple):
    leaves: Leaves
    action_names: list[str]
    parts: list[_Part]


class EvaluationQueue(abc.ABC, Generic[_Answer]):
    """The jobs of one class, in the order that they get their turns."""

    def __init__(self) -> None:
        self._shares: collections.OrderedDict[EvaluationJob[_Answer], int] = (
            collections.OrderedDict()
        )
        self._ended: list[EvaluationJob[_Answer]] = []

    def admit(self, job: EvaluationJob[_Answer], share: int) -> None:
        self._shares[job] = share

    def survey(self, loads: Records) -> None:
        if self._shares:
            jobs, demands = [0] * len(loads), [0] * len(loads)
            for job, share in self._shares.items():
                jobs[share] += 1
                demands[share] += len(job.rows) - job.gathered
            loads["jobs"] += jobs
            loads["at_work"] += jobs
            loads["demand"] += demands

    def gather(self, limit: int, lone_limit: int, quotas: Quotas) -> _Wave | None:
        parts, taken, left = [], 0, quotas.tolist()
        for job, share in self._shares.items():
            if (count := min(len(job.rows) - job.gathered, left[share], limit - taken)) > 0:
                rows = slice(job.gathered, job.gathered + count)
                parts.append(_Part(job, rows, slice(taken, taken + count)))
                job.gathered, taken, left[share] = rows.stop, taken + count, left[share] - count
        if not parts:
            return None
        quotas[:] = left
        for part in parts:  # A long job must not hold up those behind it.
            self._shares.move_to_end(part.job)
        return _Wave(*self._encode(parts), parts)

    def deliver(self, wave: _Wave, evaluations: Evaluations) -> None:
        finite = finite_rows(wave.leaves, evaluations).tolist()
        for (job, rows, place), piece in zip(
            wave.parts, self._decode(wave, evaluations), strict=True
        ):
            job.pieces[rows.start] = piece
            job.answered += rows.stop - rows.start
            if not all(finite[place]):
                self.end(job, EvaluationError(NOT_FINITE))
            elif job.answered == len(job.rows):
                self.end(job, [each for start in sorted(job.pieces) for each in job.pieces[start]])

    def fail(self, wave: _Wave, error: LeafpoolError) -> None:
        for part in wave.parts:
            self.end(part.job, error)

    def end(self, job: Any, result: list[_Answer] | LeafpoolError) -> None:
        if job.result is None:
            job.result = result
            del self._shares[job]
            self._ended.append(job)

    def take_finished(self) -> list[EvaluationJob[_Answer]]:
        ended, self._ended = self._ended, []
        return ended

    @abc.abstractmethod
    def _encode(self, parts: Sequence[_Part]) -> tuple[Leaves, list[str]]:
        """Return the parts as one batch, and the names of its actions."""

    @abc.abstractmethod
    def _decode(self, wave: _Wave, evaluations: Evaluations) -> list[list[_Answer]]:
        """Return the answers to each part."""


class _TensorQueue(EvaluationQueue[Evaluations]):
    def _encode(self, parts: Sequence[_Part]) -> tuple[Leaves, list[str]]:
        return Leaves.join([job.rows.between(rows.start, rows.stop) for job, rows, _ in parts]), []

    def _decode(self, wave: _Wave, evaluations: Evaluations) -> list[list[Evaluations]]:
        parts = [wave.leaves.between(place.start, place.stop) for _, _, place in wave.parts]
        return [[piece] for piece in evaluations.split(parts)]


class _PositionQueue(EvaluationQueue[Assessment]):
    """It encodes the positions of all calls together, since most of that cost is per batch."""

    def __init__(self, game: Game) -> None:
        super().__init__()
        self._states = game.new_states()

    def _encode(self, parts: Sequence[_Part]) -> tuple[Leaves, list[str]]:
        with self._states.holding(_positions(parts)) as slots:
            leaves, names = self._states.describe(slots)
            self._fail_rows(parts)
        return leaves, names

    def _decode(self, wave: _Wave, evaluations: Evaluations) -> list[list[Assessment]]:
        if evaluations.play_out:
            evaluations = self._play_out(wave)
        names, weights = wave.action_names, priors(wave.leaves, evaluations.logits).tolist()
        spans = itertools.pairwise(wave.leaves.offsets.tolist())
        rows = [
            Assessment(names[start:stop], weights[start:stop], min(max(value, -1.0), 1.0))
            for (start, stop), value in zip(spans, evaluations.values.tolist(), strict=True)
        ]
        return [rows[place] for _, _, place in wave.parts]

    def _play_out(self, wave: _Wave) -> Evaluations:
        """Return the evaluations that a search with the seed 0 would give these positions."""
        seeds = leaf_seeds(np.zeros(len(wave.leaves), WORD), wave.leaves.inputs)
        with self._states.holding(_positions(wave.parts)) as slots:
            evaluations = self._states.play_out(slots, wave.leaves, seeds)
            self._fail_rows(wave.parts)
        return evaluations

    def _fail_rows(self, parts: Sequence[_Part]) -> None:
        for row, error in self._states.failures.items():
            self.end(next(job for job, _, place in parts if row < place.stop), error)


def _positions(parts: Sequence[_Part]) -> list[Position]:
    return [position for job, rows, _ in parts for position in job.rows[rows]]
