"""`Evaluate` requests, which take turns at the model as the searches of a forest do."""

import abc
import collections
import itertools
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from leafpool_search import EvaluationError, Evaluations, Game, LeafpoolError, Leaves, Position
from leafpool_search.compiled import INT
from leafpool_search.layout import InputLayout
from leafpool_search.priors import NOT_FINITE, finite_rows, priors

_Rows = TypeVar("_Rows", Leaves, list[Position])
_Answer = TypeVar("_Answer")


class Assessment(NamedTuple):
    """What a network makes of one position."""

    actions: list[str]
    priors: list[float]
    value: float


class EvaluationJob(Generic[_Rows, _Answer]):
    """Rows to evaluate, which may take several batches."""

    def __init__(self, rows: _Rows, nbytes: int) -> None:
        self.rows: _Rows = rows
        self.nbytes = nbytes
        self.result: list[_Answer] | LeafpoolError | None = None
        self.gathered = 0  # rows
        self.answers: list[_Answer] = []

    def answer(self) -> list[_Answer]:
        """The result of a job that has ended. Raises the error of one that failed."""
        if isinstance(self.result, LeafpoolError):
            raise self.result
        return self.answers


class TensorJob(EvaluationJob[Leaves, Evaluations]):
    """Its result has a piece for each batch."""

    def __init__(self, leaves: Leaves) -> None:
        super().__init__(leaves, leaves.nbytes)


class PositionJob(EvaluationJob[list[Position], Assessment]):
    """Playable positions of one game."""

    def __init__(self, positions: list[Position]) -> None:
        game = positions[0].game
        row_bytes = game.layout.row_bytes + game.typical_actions * INT.itemsize
        super().__init__(positions, len(positions) * row_bytes)


class _Part(NamedTuple, Generic[_Rows, _Answer]):
    job: EvaluationJob[_Rows, _Answer]
    rows: slice  # of the job
    place: slice  # in the wave


class EvaluationWave(NamedTuple, Generic[_Rows, _Answer]):
    leaves: Leaves
    action_names: list[str]
    parts: list[_Part[_Rows, _Answer]]
    left_out: bool


class _Queue(abc.ABC, Generic[_Rows, _Answer]):
    """Waves must come back in the order that they were gathered."""

    def __init__(self, layout: InputLayout) -> None:
        self._no_leaves = Leaves.empty(layout)
        self._waiting: collections.deque[EvaluationJob[_Rows, _Answer]] = collections.deque()
        self._ended: list[EvaluationJob[_Rows, _Answer]] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def admit(self, jobs: Sequence[EvaluationJob[_Rows, _Answer]]) -> None:
        self._waiting += jobs
        self._count += len(jobs)

    def gather(self, limit: int, ceiling: int) -> EvaluationWave[_Rows, _Answer]:
        parts, taken = [], 0
        while self._waiting and taken < limit:
            job = self._waiting.popleft()
            if job.result is None:
                count = min(len(job.rows) - job.gathered, limit - taken)
                rows = slice(job.gathered, job.gathered + count)
                parts.append(_Part(job, rows, slice(taken, taken + count)))
                job.gathered, taken = rows.stop, taken + count
                if job.gathered < len(job.rows):
                    self._waiting.append(job)  # a long job must not hold up those behind it
        leaves, names = self._encode(parts) if parts else (self._no_leaves, [])
        return EvaluationWave(leaves, names, parts, left_out=bool(self._waiting))

    def deliver(self, wave: EvaluationWave[_Rows, _Answer], evaluations: Evaluations) -> None:
        finite = finite_rows(wave.leaves, evaluations).tolist()
        answers = self._decode(wave, evaluations)
        for (job, rows, place), its_answers in zip(wave.parts, answers, strict=True):
            job.answers += its_answers
            if not all(finite[place]):
                self._end(job, EvaluationError(NOT_FINITE))
            elif rows.stop == len(job.rows):
                self._end(job, job.answers)

    def fail(self, wave: EvaluationWave[_Rows, _Answer], error: LeafpoolError) -> None:
        for part in wave.parts:
            self._end(part.job, error)

    def cancel(self, job: EvaluationJob[_Rows, _Answer], error: LeafpoolError) -> None:
        self._end(job, error)

    def harvest(self) -> list[EvaluationJob[_Rows, _Answer]]:
        ended, self._ended = self._ended, []
        self._count -= len(ended)
        return ended

    def _end(
        self, job: EvaluationJob[_Rows, _Answer], result: list[_Answer] | LeafpoolError
    ) -> None:
        if job.result is None:
            job.result = result
            self._ended.append(job)

    @abc.abstractmethod
    def _encode(self, parts: Sequence[_Part[_Rows, _Answer]]) -> tuple[Leaves, list[str]]:
        """The parts as one batch, and the names of its actions."""

    @abc.abstractmethod
    def _decode(
        self, wave: EvaluationWave[_Rows, _Answer], evaluations: Evaluations
    ) -> list[list[_Answer]]:
        """The answers to each part."""


class TensorQueue(_Queue[Leaves, Evaluations]):
    def _encode(self, parts: Sequence[_Part[Leaves, Evaluations]]) -> tuple[Leaves, list[str]]:
        return Leaves.join([job.rows.between(rows.start, rows.stop) for job, rows, _ in parts]), []

    def _decode(
        self, wave: EvaluationWave[Leaves, Evaluations], evaluations: Evaluations
    ) -> list[list[Evaluations]]:
        parts = [wave.leaves.between(place.start, place.stop) for _, _, place in wave.parts]
        return [[piece] for piece in evaluations.split(parts)]


class PositionQueue(_Queue[list[Position], Assessment]):
    """It encodes the positions of all calls together, since most of that cost is per batch."""

    def __init__(self, game: Game) -> None:
        super().__init__(game.layout)
        self._states = game.new_states()

    def _encode(
        self, parts: Sequence[_Part[list[Position], Assessment]]
    ) -> tuple[Leaves, list[str]]:
        positions = [position for job, rows, _ in parts for position in job.rows[rows]]
        leaves, names, failures = self._states.describe(positions)
        for row, error in failures.items():
            self._end(next(job for job, _, place in parts if row < place.stop), error)
        return leaves, names

    def _decode(
        self, wave: EvaluationWave[list[Position], Assessment], evaluations: Evaluations
    ) -> list[list[Assessment]]:
        names, weights = wave.action_names, priors(wave.leaves, evaluations.logits).tolist()
        spans = itertools.pairwise(wave.leaves.offsets.tolist())
        rows = [
            Assessment(names[start:stop], weights[start:stop], min(max(value, -1.0), 1.0))
            for (start, stop), value in zip(spans, evaluations.values.tolist(), strict=True)
        ]
        return [rows[place] for _, _, place in wave.parts]
