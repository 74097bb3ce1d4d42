"""Counters and gauges for the hot path, where `prometheus_client`'s lock costs too much."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


class Number:
    """One series. Its writers are on one thread, or share a lock."""

    __slots__ = ("value",)

    def __init__(self) -> None:
        self.value: float = 0


class Numbers(Collector):
    """A counter if its name ends in `_total`, else a gauge."""

    def __init__(
        self, name: str, documentation: str, labels: Sequence[str], registry: CollectorRegistry
    ) -> None:
        self._name, self._documentation, self._labels = name, documentation, labels
        self._series: dict[tuple[str, ...], Number] = {}
        registry.register(self)

    def labels(self, *values: str) -> Number:
        return self._series.setdefault(values, Number())

    def remove(self, *values: str) -> None:
        del self._series[values]

    def collect(self) -> Iterator[Metric]:
        kind = CounterMetricFamily if self._name.endswith("_total") else GaugeMetricFamily
        family = kind(self._name, self._documentation, labels=self._labels)
        for values, number in list(self._series.items()):
            family.add_metric(values, number.value)
        yield family
