"""The way to one model on one device: its cache, and the batches that wait for it."""

import functools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from leafpool_search import EvaluationError, Evaluations, Game, Leaves
from leafpool_search.core.stages import SEARCH_COST
from leafpool_search.evaluation.cache import EvaluationCache, Lookup
from leafpool_server.engine.batch_size import BatchSize
from leafpool_server.metrics import EngineMetrics
from leafpool_server.models import Model

logger = logging.getLogger(__name__)

# A search thread runs a batch this short itself, since a trip to the model's thread takes 0.2 ms.
MAX_INLINE_SECONDS = 0.005


class Plan(NamedTuple):
    """What a scheduler has gathered for the next batch."""

    waves: list[tuple[Any, Any]]  # Each pair is a source and its wave.
    simulations: int  # Those that end at a finished game or a pending leaf give no leaf.
    background: bool  # It has no interactive work.
    left_out: bool  # Some of its most urgent work did not fit.


@dataclass(slots=True, eq=False)
class Batch:
    """Waves of one input layout, on their way through the cache and the model."""

    queue: "BatchQueue"
    waves: list[tuple[Any, Any]]
    cache: EvaluationCache
    lookup: Lookup
    background: bool
    is_alone: bool  # Its thread has nothing else to do until it is back.
    on_ready: Callable[[], None] | None = None
    # This is set once the model is done, and gives its evaluations of the cache's misses.
    answer: Callable[[], Evaluations | EvaluationError | None] | None = None

    def deliver(self) -> None:
        """Hand each source the evaluations of its wave, or the model's error."""
        assert self.answer is not None
        if isinstance(fresh := self.answer(), EvaluationError):
            for source, wave in self.waves:
                source.fail(wave, fresh)
            return
        parts = self.cache.complete(self.lookup, fresh).split(
            [wave.leaves for _, wave in self.waves]
        )
        for (source, wave), evaluations in zip(self.waves, parts, strict=True):
            source.deliver(wave, evaluations)


class BatchQueue:
    """All search threads of the device share it, and the last to `release` it closes the model.

    The model is given one more forward pass than it can run at once, so it is never idle. Other
    batches wait here, interactive ones first, and those that fit in one pass are merged.
    """

    def __init__(
        self,
        game: Game,
        model: Model,
        users: int,
        metrics: EngineMetrics,
        on_close: Callable[[], object],
    ) -> None:
        # Where the model costs nothing, a batch takes as long as the search takes over it.
        cost = model.cost if model.concurrency else SEARCH_COST
        self.model, self.size = model, BatchSize(model.max_batch, cost)
        self.cache = EvaluationCache(game.layout, game.logit_count, 0)
        self._users, self._metrics, self._on_close = users, metrics, on_close
        self._lock = threading.Lock()
        self._waiting: tuple[deque[Batch], deque[Batch]] = (deque(), deque())  # by `background`
        self.answers_at_once = False  # The last batch did not have to wait for another thread.
        self._passes = 0  # This many forward passes are under way.
        self._free_at = 0.0  # The last forward pass ended at this time.

    def look_up(self, plan: Plan, has_others: bool) -> list[Batch]:
        """Return a batch for each input layout in `plan`. Its thread may have others in flight."""
        by_layout: dict[int, list[tuple[Any, Any]]] = {}
        for source, wave in plan.waves:
            by_layout.setdefault(wave.leaves.layout.row_bytes, []).append((source, wave))
        batches, cache, is_alone = [], self.cache, not (has_others or plan.left_out)
        leaves = hits = misses = 0
        for waves in by_layout.values():
            lookup = cache.look_up(Leaves.join([wave.leaves for _, wave in waves]))
            batches.append(Batch(self, waves, cache, lookup, plan.background, is_alone))
            leaves, hits = leaves + len(lookup.sources), hits + lookup.hits
            misses += len(lookup.misses.inputs)
        if plan.simulations:
            with self._lock:
                self.size.learn(plan.simulations, misses)
            self._metrics.gathered(leaves, hits, plan.left_out)
        return batches

    def evaluate(self, batch: Batch, on_ready: Callable[[], None]) -> None:
        """Set the batch's `answer` now, or later on another thread that then calls `on_ready`."""
        rows, cost = len(batch.lookup.misses), self.model.cost
        if not rows:
            batch.answer, self.answers_at_once = lambda: None, True
            return
        is_short = cost is not None and cost.seconds(rows) < MAX_INLINE_SECONDS
        with self._lock:
            inline = not self.model.concurrency or (
                is_short and batch.is_alone and not self._passes
            )
            if inline:
                self._passes += 1
            else:
                batch.on_ready = on_ready
                self._waiting[batch.background].append(batch)
        self.answers_at_once = inline
        if inline:
            self._run(batch)
        else:
            self._start_passes()

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users:
                return
            self._waiting = deque(), deque()
        self.model.close()
        self._on_close()

    def _run(self, batch: Batch) -> None:
        outcome: Evaluations | EvaluationError
        misses, started_at = batch.lookup.misses, time.perf_counter()
        try:
            outcome = self.model.evaluate(misses)
        except Exception as cause:
            outcome = self._failure(cause, len(misses))
        self._end_pass(len(misses), started_at)
        batch.answer = lambda: outcome

    def _start_passes(self) -> None:
        while True:
            with self._lock:
                if self._passes > self.model.concurrency or not any(self._waiting):
                    return
                batches = _take_pass(self._waiting[0] or self._waiting[1], self.model.max_batch)
                misses = Leaves.join([batch.lookup.misses for batch in batches])
                self._passes += 1
                started_at, future = time.perf_counter(), self.model.submit([misses])
            future.add_done_callback(functools.partial(self._answered, batches, started_at))

    def _answered(
        self, batches: list[Batch], started_at: float, future: Future[list[Evaluations]]
    ) -> None:
        parts = [batch.lookup.misses for batch in batches]
        self._end_pass(rows := sum(map(len, parts)), started_at)
        cause = future.exception()
        outcome = self._failure(cause, rows) if cause else future.result()
        for place, batch in enumerate(batches):
            batch.answer = functools.partial(_part_of, outcome, parts, place)
            assert batch.on_ready is not None
            batch.on_ready()

    def _end_pass(self, rows: int, started_at: float) -> None:
        with self._lock:
            self._passes -= 1
            began_at, self._free_at = max(started_at, self._free_at), time.perf_counter()
            self._metrics.model_ran(rows, self._free_at - began_at)
        if any(self._waiting):
            self._start_passes()

    def _failure(self, cause: BaseException, rows: int) -> EvaluationError:
        logger.error("the model failed on a batch of %d", rows, exc_info=cause)
        self._metrics.model_failed()
        return EvaluationError(f"the model failed with {type(cause).__name__}; see the log")


def _take_pass(waiting: deque[Batch], max_rows: int) -> list[Batch]:
    batches = [waiting.popleft()]
    rows, layout = len(batches[0].lookup.misses), batches[0].lookup.misses.layout
    while waiting and (misses := waiting[0].lookup.misses).layout is layout:
        if (rows := rows + len(misses)) > max_rows:
            break
        batches.append(waiting.popleft())
    return batches


def _part_of(
    outcome: list[Evaluations] | EvaluationError, parts: Sequence[Leaves], place: int
) -> Evaluations | EvaluationError:
    return outcome if isinstance(outcome, EvaluationError) else outcome[0].split(parts)[place]
