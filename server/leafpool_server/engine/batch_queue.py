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
from leafpool_server.engine.recovery import BrokenModelError, recover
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
    overlaps: bool = False  # A search has its next wave to gather while the model runs this one.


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
            evaluations.play_out = self.queue.model.plays_out
            source.deliver(wave, evaluations)


@dataclass(slots=True, eq=False)
class Pass:
    """One forward pass that is under way, over the cache's misses of some batches."""

    batches: list[Batch]
    misses: Leaves
    started_at: float
    watched_seconds: float = 0.0  # The watchdog adds to this while the pass runs.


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
        self._game, self._users, self._metrics, self._on_close = game, users, metrics, on_close
        self._lock = threading.Lock()
        self._waiting: tuple[deque[Batch], deque[Batch]] = (deque(), deque())  # by `background`
        self.answers_at_once = False  # The last batch did not have to wait for another thread.
        self.passes: list[Pass] = []
        self.fault: str | None = None  # This says how the model is broken, once it is.
        self._free_at = 0.0  # The last forward pass ended at this time.

    @property
    def is_closed(self) -> bool:
        return not self._users

    def look_up(self, plan: Plan, has_others: bool) -> list[Batch]:
        """Return a batch for each input layout in `plan`. Its thread may have others in flight."""
        by_layout: dict[int, list[tuple[Any, Any]]] = {}
        for source, wave in plan.waves:
            by_layout.setdefault(wave.leaves.layout.row_bytes, []).append((source, wave))
        batches, cache = [], self.cache
        is_alone = not (has_others or plan.left_out or plan.overlaps)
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
        batch.on_ready, inline = on_ready, None
        with self._lock:
            if not self.model.concurrency or (is_short and batch.is_alone and not self.passes):
                inline = self._begin_pass([batch])
            else:
                self._waiting[batch.background].append(batch)
        self.answers_at_once = inline is not None
        if inline:
            self._run(inline)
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

    def _run(self, forward: Pass) -> None:
        try:
            outcome = self.model.evaluate(forward.misses)
        except Exception as cause:
            self._failed(forward, cause)
        else:
            self._end_pass(forward)
            forward.batches[0].answer = lambda: outcome

    def _start_passes(self) -> None:
        while True:
            with self._lock:
                if len(self.passes) > self.model.concurrency or not any(self._waiting):
                    return
                waiting = self._waiting[0] or self._waiting[1]
                forward = self._begin_pass(_take_pass(waiting, self.model.max_batch))
                future = self.model.submit([forward.misses])
            future.add_done_callback(functools.partial(self._answered, forward))

    def _begin_pass(self, batches: list[Batch]) -> Pass:
        misses = Leaves.join([batch.lookup.misses for batch in batches])
        self.passes.append(forward := Pass(batches, misses, time.perf_counter()))
        return forward

    def _answered(self, forward: Pass, future: Future[list[Evaluations]]) -> None:
        if cause := future.exception():
            self._failed(forward, cause)
        else:
            self._hand_back(forward, future.result())

    def _hand_back(self, forward: Pass, outcome: list[Evaluations] | EvaluationError) -> None:
        self._end_pass(forward)
        parts = [batch.lookup.misses for batch in forward.batches]
        for place, batch in enumerate(forward.batches):
            batch.answer = functools.partial(_part_of, outcome, parts, place)
            assert batch.on_ready is not None
            batch.on_ready()

    def _end_pass(self, forward: Pass) -> None:
        with self._lock:
            self.passes.remove(forward)
            began_at, self._free_at = max(forward.started_at, self._free_at), time.perf_counter()
            self._metrics.model_ran(len(forward.misses), self._free_at - began_at)
        if any(self._waiting):
            self._start_passes()

    def _failed(self, forward: Pass, cause: BaseException) -> None:
        """Log the failure, and recover on a new thread, since recovery waits for the model."""
        logger.error("the model failed on a batch of %d", len(forward.misses), exc_info=cause)
        self._metrics.model_failed()
        error = EvaluationError(f"the model failed with {type(cause).__name__}; see the log")
        threading.Thread(target=self._recover, args=[forward, error], daemon=True).start()

    def _recover(self, forward: Pass, error: EvaluationError) -> None:
        def evaluate(leaves: Leaves) -> Evaluations:
            forward.watched_seconds = 0
            return self.model.evaluate(leaves)

        try:
            recovered = recover(evaluate, self._game, forward.misses)
        except BrokenModelError as broken:
            self.fault = str(broken)  # The watchdog sees this, and has the engine fail its jobs.
        else:
            self._hand_back(forward, [recovered] if recovered else error)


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
