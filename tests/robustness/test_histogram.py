import numpy as np
import prometheus_client
from hypothesis import given, strategies

from leafpool_server.metrics.histogram import Histogram

BOUNDS = (1, 2, 4)


@given(strategies.lists(strategies.lists(strategies.integers(0, 12).map(lambda half: half / 2))))
def test_the_histogram_counts_as_that_of_prometheus_client(groups):
    ours = Histogram("x", "", (), BOUNDS, prometheus_client.CollectorRegistry())
    theirs = prometheus_client.Histogram("x", "", buckets=BOUNDS, registry=None)
    series = ours.labels()
    for values in groups:
        series.observe_all(np.array(values))
        for value in values:
            theirs.observe(value)
    (family,), (expected,) = ours.collect(), theirs.collect()
    assert family.samples == [each for each in expected.samples if each.name != "x_created"]
