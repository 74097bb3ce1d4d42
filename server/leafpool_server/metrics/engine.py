"""The metrics of the queue, the cache, the model and the searches, by game and model."""

import operator
from collections.abc import Sequence

from prometheus_client import CollectorRegistry

from leafpool_search import SearchResult
from leafpool_search.game import StopReason
from leafpool_server.metrics.histogram import SECONDS, Histogram, powers_of_two
from leafpool_server.metrics.ismcts import IsmctsFamilies, IsmctsMetrics
from leafpool_server.metrics.numbers import Numbers

LABELS = ("game", "model")
_TALLIED = operator.attrgetter(
    "stats.simulations", "stats.network_calls", "stats.collisions", "stats.max_depth", "stop_reason"
)


class EngineFamilies:
    def __init__(self, registry: CollectorRegistry) -> None:
        def numbers(name: str, documentation: str, *labels: str) -> Numbers:
            return Numbers(f"leafpool_{name}", documentation, (*LABELS, *labels), registry)

        def histogram(name: str, documentation: str, bounds: Sequence[float]) -> Histogram:
            return Histogram(f"leafpool_{name}", documentation, LABELS, bounds, registry)

        self.queue_jobs = numbers("queue_jobs", "Searches and Evaluate calls that are under way.")
        self.queue_wait = histogram(
            "queue_wait_seconds", "From a call's arrival until the engine takes it up.", SECONDS
        )
        self.engine_time = numbers(
            "engine_busy_seconds_total", "Time spent on trees, game rules and the cache."
        )
        self.steps = numbers("steps_total", "Times that the engine gathered leaves.")
        self.full_steps = numbers("full_steps_total", "Those in which urgent work did not fit.")
        self.batch_size = histogram(
            "batch_size", "Positions in a batch that reached the model.", powers_of_two(16384)
        )
        self.model_time = histogram(
            "model_batch_seconds", "The model's time on a batch. Its sum is busy time.", SECONDS
        )
        self.model_errors = numbers("model_errors_total", "Batches on which the model failed.")
        self.leaves = numbers("leaves_total", "Positions wanted, before cache and de-duplication.")
        self.cache_hits = numbers("cache_hits_total", "Positions that the cache answered.")
        self.searches = numbers("searches_total", "Searches that gave a result.", "stop_reason")
        self.simulations = numbers("simulations_total", "The simulations of those searches.")
        self.collisions = numbers("collisions_total", "Simulations that ended at a pending leaf.")
        self.model_calls = numbers("search_model_calls_total", "Batches that searches waited for.")
        self.depth = histogram(
            "search_depth", "The deepest simulation of a search, in moves.", powers_of_two(512)
        )
        self.ismcts = IsmctsFamilies(registry, LABELS)


class EngineMetrics:
    """What the engines of one model on one device record."""

    def __init__(self, families: EngineFamilies, game: str, model: str) -> None:
        self._queue_jobs = families.queue_jobs.labels(game, model)
        self._queue_wait = families.queue_wait.labels(game, model)
        self._engine_time = families.engine_time.labels(game, model)
        self._steps = families.steps.labels(game, model)
        self._full_steps = families.full_steps.labels(game, model)
        self._batch_size = families.batch_size.labels(game, model)
        self._model_time = families.model_time.labels(game, model)
        self._model_errors = families.model_errors.labels(game, model)
        self._leaves = families.leaves.labels(game, model)
        self._cache_hits = families.cache_hits.labels(game, model)
        self._searches = {
            reason: families.searches.labels(game, model, reason.name.lower())
            for reason in StopReason
        }
        self._simulations = families.simulations.labels(game, model)
        self._collisions = families.collisions.labels(game, model)
        self._model_calls = families.model_calls.labels(game, model)
        self._depth = families.depth.labels(game, model)
        self._ismcts = IsmctsMetrics(families.ismcts, game, model)
        self._model_free_at = 0.0

    def admitted(self, waits: Sequence[float], jobs: int) -> None:
        self._queue_wait.observe_all(waits)
        self._queue_jobs.value += jobs

    def worked(self, seconds: float) -> None:
        self._engine_time.value += seconds

    def gathered(self, leaves: int, cache_hits: int, left_out: bool) -> None:
        self._steps.value += 1
        self._full_steps.value += left_out
        self._leaves.value += leaves
        self._cache_hits.value += cache_hits

    def model_ran(self, rows: int, submitted_at: float, answered_at: float) -> None:
        self._batch_size.observe(rows)
        # Engines that share the model may report its batches out of order.
        started_at = max(self._model_free_at, submitted_at)
        if answered_at > started_at:
            self._model_free_at = answered_at
            self._model_time.observe(answered_at - started_at)
        else:
            self._model_time.observe(0)

    def model_failed(self) -> None:
        self._model_errors.value += 1

    def ended(self, results: Sequence[object]) -> None:
        jobs = len(results)
        self._queue_jobs.value -= jobs
        if searches := [result for result in results if isinstance(result, SearchResult)]:
            self._searched(searches)

    def _searched(self, searches: Sequence[SearchResult]) -> None:
        """Working by columns keeps the loops over searches in C."""
        simulations, model_calls, collisions, depths, reasons = zip(
            *map(_TALLIED, searches), strict=True
        )
        for counter, total in (
            (self._simulations, sum(simulations)),
            (self._model_calls, sum(model_calls)),
            (self._collisions, sum(collisions)),
        ):
            counter.value += total
        self._depth.observe_all(depths)
        for reason in set(reasons):
            count = reasons.count(reason)
            self._searches[reason].value += count
        if diagnostics := [search.diagnostics for search in searches if search.diagnostics]:
            self._ismcts.record(diagnostics)
