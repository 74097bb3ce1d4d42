"""One trip to the model: through the cache, and back to those who asked."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from leafpool_search import EvaluationError, Evaluations, Leaves
from leafpool_search.cache import EvaluationCache, Lookup
from leafpool_server.engine.dealer import Demand
from leafpool_server.models.base import Answers, Model

logger = logging.getLogger(__name__)


class Batch:
    """All that `demands` need and the cache lacks. Call `submit` or `run`, and then `deliver`."""

    def __init__(self, demands: Sequence[Demand], cache: EvaluationCache, model: Model) -> None:
        by_layout: dict[int, list[Demand]] = {}
        for demand in demands:
            by_layout.setdefault(demand.wave.leaves.layout.row_bytes, []).append(demand)
        self._cache, self._model = cache, model
        self._groups: list[tuple[list[Demand], list[Leaves], Lookup]] = []
        self.leaves = self.cache_hits = self.model_rows = 0
        self._misses: list[Leaves] = []
        for group in by_layout.values():
            parts = [demand.wave.leaves for demand in group]
            lookup = cache.look_up(Leaves.join(parts))
            self._groups.append((group, parts, lookup))
            self.leaves += len(lookup.sources)
            self.cache_hits += lookup.hits
            if rows := len(lookup.misses):
                self.model_rows += rows
                self._misses.append(lookup.misses)
        self._answers: Answers | None = None
        self.submitted_at = self.answered_at = time.perf_counter()
        self.ready = False

    def submit(self, on_ready: Callable[[], None]) -> None:
        """Start the model. Unless the batch is `ready` at once, its thread calls `on_ready`."""
        self._answers = self._model.submit(self._misses) if self._misses else None
        self.ready = self._answers is None or self._answers.done()
        if self._answers and not self.ready:
            self._answers.add_done_callback(lambda _: self._mark_ready(on_ready))

    def run(self) -> None:
        """Evaluate the batch on this thread."""
        self._answers = Future[list[Evaluations]]()
        try:
            self._answers.set_result(list(map(self._model.evaluate, self._misses)))
        except Exception as error:
            self._answers.set_exception(error)
        self.answered_at, self.ready = time.perf_counter(), True

    def deliver(self) -> bool:
        """Hand out the evaluations of a ready batch, or its error. Returns whether it succeeded."""
        # The future refers to this batch, and a cycle would keep a retired model in memory.
        answers, self._answers = self._answers, None
        try:
            fresh = iter(answers.result() if answers else ())
        except Exception as cause:
            logger.exception("the model failed on a batch of %d", self.model_rows)
            error = EvaluationError(f"the model failed with {type(cause).__name__}; see the log")
            for group, _, _ in self._groups:
                for demand in group:
                    demand.source.fail(demand.wave, error)
            return False
        for group, parts, lookup in self._groups:
            whole = self._cache.complete(lookup, next(fresh) if len(lookup.misses) else None)
            for demand, evaluations in zip(group, whole.split(parts), strict=True):
                demand.source.deliver(demand.wave, evaluations)
        return True

    def _mark_ready(self, on_ready: Callable[[], None]) -> None:
        self.answered_at, self.ready = time.perf_counter(), True
        on_ready()
