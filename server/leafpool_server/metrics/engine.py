"""The metrics of the queue, the cache, the model and the searches, by game and model."""

import threading
from collections.abc import Iterable, Sequence

import numpy as np
from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from leafpool_search.core.diagnostics import DIAGNOSTICS
from leafpool_search.core.game import StopReason
from leafpool_search.core.report import SUMMARY, Report
from leafpool_search.selfplay import Games
from leafpool_server.metrics.histogram import SECONDS, Histogram, powers_of_two
from leafpool_server.metrics.ismcts import IsmctsFamilies, IsmctsMetrics
from leafpool_server.metrics.numbers import Numbers
from leafpool_server.metrics.self_play import SelfPlayFamilies, SelfPlayMetrics

LABELS = ("game", "model")
MAX_UNCOUNTED_BYTES = 2**19  # Results are counted together, at a scrape or once they fill this.


class EngineFamilies(Collector):
    def __init__(self, registry: CollectorRegistry) -> None:
        def numbers(name: str, documentation: str, *labels: str) -> Numbers:
            return Numbers(f"leafpool_{name}", documentation, (*LABELS, *labels), registry)

        def histogram(name: str, documentation: str, bounds: Sequence[float]) -> Histogram:
            return Histogram(f"leafpool_{name}", documentation, LABELS, bounds, registry)

        self._engines: dict[tuple[str, str], EngineMetrics] = {}
        registry.register(self)  # It comes first, so that a scrape finds every result counted.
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
        self.self_play = SelfPlayFamilies(registry, LABELS)

    def labels(self, game: str, model: str) -> "EngineMetrics":
        if (game, model) not in self._engines:
            self._engines[game, model] = EngineMetrics(self, game, model)
        return self._engines[game, model]

    def collect(self) -> Iterable[Metric]:
        for engine in list(self._engines.values()):
            engine.count_results()
        return ()


class EngineMetrics:
    """The series of one game and model. Any thread may record, since each method takes a lock."""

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
        self._self_play = SelfPlayMetrics(families.self_play, game, model)
        self._lock = threading.Lock()
        self._summaries, self._diagnostics = bytearray(), bytearray()  # These are not counted yet.

    def admitted(self, waits: Sequence[float]) -> None:
        with self._lock:
            for seconds in waits:
                self._queue_wait.observe(seconds)

    def under_way(self, change: int) -> None:
        with self._lock:
            self._queue_jobs.value += change

    def worked(self, seconds: float) -> None:
        with self._lock:
            self._engine_time.value += seconds

    def gathered(self, leaves: int, cache_hits: int, left_out: bool) -> None:
        with self._lock:
            self._steps.value += 1
            self._full_steps.value += left_out
            self._leaves.value += leaves
            self._cache_hits.value += cache_hits

    def model_ran(self, rows: int, seconds: float) -> None:
        with self._lock:
            self._batch_size.observe(rows)
            self._model_time.observe(seconds)

    def model_failed(self) -> None:
        with self._lock:
            self._model_errors.value += 1

    def searched(self, report: Report) -> None:
        with self._lock:
            self._summaries += report.summaries.tobytes()
            self._diagnostics += report.diagnostics.tobytes()
            is_full = len(self._summaries) + len(self._diagnostics) > MAX_UNCOUNTED_BYTES
        if is_full:
            self.count_results()

    def played(self, games: Games) -> None:
        with self._lock:
            self._self_play.record(games)

    def count_results(self) -> None:
        with self._lock:
            searches = np.frombuffer(self._summaries, SUMMARY)
            self._simulations.value += int(searches["simulations"].sum())
            self._model_calls.value += int(searches["network_calls"].sum())
            self._collisions.value += int(searches["collisions"].sum())
            self._depth.observe_all(searches["max_depth"])
            for reason, count in enumerate(np.bincount(searches["stop_reason"]).tolist()):
                if count:
                    self._searches[StopReason(reason)].value += count
            if self._diagnostics:
                self._ismcts.record(np.frombuffer(self._diagnostics, DIAGNOSTICS))
            self._summaries, self._diagnostics = bytearray(), bytearray()
