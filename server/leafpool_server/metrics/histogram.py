"""A histogram for the hot path, where `prometheus_client`'s lock per value costs too much."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from prometheus_client import CollectorRegistry
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

SECONDS = [round(step * 10.0**power, 5) for power in range(-4, 3) for step in (1, 2.5, 5)]


def powers_of_two(highest: int) -> list[int]:
    return [2**power for power in range(highest.bit_length())]


class Series:
    """The counts of one set of labels."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = [*bounds, math.inf]
        self.counts = [0] * len(self._bounds)
        self.sum = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect.bisect_left(self._bounds, value)] += 1
        self.sum += value

    def observe_all(self, values: NDArray[Any]) -> None:
        added = np.bincount(np.searchsorted(self._bounds, values), minlength=len(self.counts))
        self.counts = np.add(self.counts, added).tolist()
        self.sum += float(values.sum())


class Histogram(Collector):
    def __init__(
        self,
        name: str,
        documentation: str,
        labels: Sequence[str],
        bounds: Sequence[float],
        registry: CollectorRegistry,
    ) -> None:
        self._name, self._documentation, self._labels = name, documentation, labels
        self._bounds = bounds
        self._series: dict[tuple[str, ...], Series] = {}
        registry.register(self)

    def labels(self, *values: str) -> Series:
        return self._series.setdefault(values, Series(self._bounds))

    def collect(self) -> Iterator[HistogramMetricFamily]:
        family = HistogramMetricFamily(self._name, self._documentation, labels=self._labels)
        names = [*map(floatToGoString, self._bounds), "+Inf"]
        for values, series in list(self._series.items()):
            buckets = zip(names, itertools.accumulate(series.counts), strict=True)
            family.add_metric(values, list(buckets), series.sum)
        yield family
