"""The registry, and the metrics of calls, of models and of the process."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import grpc
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector

from leafpool_server.errors import STATUS_CODES
from leafpool_server.metrics.engine import LABELS, EngineFamilies, EngineMetrics
from leafpool_server.metrics.histogram import SECONDS, Histogram, Series
from leafpool_server.metrics.numbers import Number, Numbers


class Budget(Protocol):
    """The server's limits, and how much of its memory is in use."""

    max_jobs: int
    max_bytes: int

    @property
    def held_bytes(self) -> int: ...


class CallMetrics:
    """What the event loop records for one method."""

    def __init__(self, method: str, requests: Numbers, latency: Series, open_calls: Number) -> None:
        self._requests = {code: requests.labels(method, code.name) for code in STATUS_CODES}
        self._latency = latency
        self.open = open_calls

    def record(self, code: grpc.StatusCode, seconds: float) -> None:
        self._requests[code].value += 1
        self._latency.observe(seconds)


class Metrics:
    def __init__(self, budget: Budget, methods: Iterable[str]) -> None:
        self.registry = registry = CollectorRegistry()

        def numbers(name: str, documentation: str, *labels: str) -> Numbers:
            return Numbers(f"leafpool_{name}", documentation, labels, registry)

        def reading(name: str, documentation: str, read: Callable[[], float]) -> None:
            Gauge(f"leafpool_{name}", documentation, registry=registry).set_function(read)

        self.ready = numbers("ready", "1 while the health check says SERVING.").labels()
        requests = numbers("requests_total", "Calls that ended.", "method", "code")
        open_calls = numbers("open_requests", "Calls that have not ended.", "method")
        latency = Histogram(
            "leafpool_request_seconds", "How long calls took.", ("method",), SECONDS, registry
        )
        self.calls = {
            name: CallMetrics(name, requests, latency.labels(name), open_calls.labels(name))
            for name in methods
        }
        items = numbers("batch_items_total", "The searches of SearchBatch calls.", "code")
        self.batch_items = {code: items.labels(code.name) for code in STATUS_CODES}

        ProcessCollector(namespace="leafpool", registry=registry)
        reading("queue_limit_jobs", "The most jobs under way.", lambda: budget.max_jobs)
        reading("reserved_bytes", "Memory held by jobs and kept trees.", lambda: budget.held_bytes)
        reading("reservable_bytes", "The memory budget.", lambda: budget.max_bytes)
        reading("device_memory_bytes", "What torch holds on all CUDA devices.", self._device_bytes)

        self._versions = numbers("model_info", "1 for the version that serves.", *LABELS, "version")
        self._devices = numbers("model_devices", "The devices that run a model.", *LABELS)
        self._threads = numbers("search_threads", "The threads that search for a model.", *LABELS)
        self._load_failures = numbers(
            "model_load_failures_total", "Attempts to load a model file that failed.", "game"
        )
        self._serving: dict[tuple[str, str], str] = {}
        self._torch: Any = None  # once a model has imported it
        self._engines = EngineFamilies(registry)

    def for_engine(self, game: str, model: str) -> EngineMetrics:
        return self._engines.labels(game, model)

    def serving(self, game: str, model: str, version: str, devices: int, threads: int) -> None:
        if (game, model) in self._serving:
            self._versions.remove(game, model, self._serving[game, model])
        self._serving[game, model] = version
        self._versions.labels(game, model, version).value = 1
        self._devices.labels(game, model).value = devices
        self._threads.labels(game, model).value = threads
        self._load_failures.labels(game)
        self._torch = sys.modules.get("torch")

    def unloaded(self, game: str, model: str) -> None:
        if (version := self._serving.pop((game, model), None)) is not None:
            self._versions.remove(game, model, version)
            self._devices.remove(game, model)
            self._threads.remove(game, model)

    def load_failed(self, game: str) -> None:
        self._load_failures.labels(game).value += 1

    def _device_bytes(self) -> float:
        cuda = getattr(self._torch, "cuda", None)
        if not (cuda and cuda.is_initialized()):
            return 0
        return float(sum(map(cuda.memory_reserved, range(cuda.device_count()))))
