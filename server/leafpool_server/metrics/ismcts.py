"""The diagnostics of ISMCTS, by game and model."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np
from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from leafpool_search.compiled import Records
from leafpool_search.core.diagnostics import FALLBACK_REASONS, StopCounts
from leafpool_server.metrics.histogram import Histogram, powers_of_two

ROUNDS = ("1", "2", "3", "4", "5", "6+")
NATS = (0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4)
SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99)

# Each counter's documentation, and its own label with all of that label's values.
_ROUND, _LEVEL = ("round", ROUNDS), ("level", ("root", "inner"))
_COUNTERS: dict[str, tuple[str, tuple[str, Sequence[str]] | None]] = {
    "searches": ("Searches that were completed.", None),
    "stops": ("Simulations, by why they ended.", ("reason", StopCounts._fields)),
    "fallbacks": (
        "Searches whose halving could not try a candidate.",
        ("reason", tuple(FALLBACK_REASONS)),
    ),
    "plies": ("The depths of all simulations.", None),
    "nodes": ("Information sets that were made nodes.", None),
    "worlds": ("Hidden states that were dealt.", None),
    "selections": ("Roots, and choices of an action below a root.", _LEVEL),
    "legal_actions": ("Actions that were legal in selections.", _LEVEL),
    "kept_actions": ("Those that merging and the candidate caps left.", _LEVEL),
    "rounds": ("Rounds of Sequential Halving.", _ROUND),
    "round_candidates": ("Root actions that entered rounds.", _ROUND),
    "round_simulations": ("Simulations of rounds.", _ROUND),
    "round_survivors": ("Root actions that rounds left.", _ROUND),
    "round_plies": ("The depths of the deepest simulations of rounds.", _ROUND),
    "leaf_batches": ("Deferred leaf batches.", None),
    "leaves": ("Simulations that waited in leaf batches.", ("kind", ("unique", "collision"))),
    "progress_leaves": ("Simulations that ended at a state with a progress value.", None),
    "progress": ("The root mover's net progress in those, by search.", ("sign", ("gain", "loss"))),
    "auxiliary_leaves": ("Simulations whose value had the auxiliary head's in it.", None),
}
# The counters that are plain sums, and the fields of the diagnostics that they add up.
_SUMS = {
    ("plies",): "depth_sum",
    ("nodes",): "nodes",
    ("worlds",): "worlds_dealt",
    ("selections", "inner"): "inner_selections",
    ("legal_actions", "root"): "root_legal",
    ("legal_actions", "inner"): "inner_legal",
    ("kept_actions", "root"): "root_kept",
    ("kept_actions", "inner"): "inner_kept",
    ("leaf_batches",): "leaf_batches",
    ("leaves", "unique"): "leaf_unique",
    ("leaves", "collision"): "leaf_collisions",
    ("progress_leaves",): "progress_leaves",
    ("auxiliary_leaves",): "auxiliary_leaves",
}
_ROUND_SUMS = ("round_candidates", "round_simulations", "round_survivors", "round_plies")
# By the field of the diagnostics that each observes.
_HISTOGRAMS: dict[str, tuple[str, str, Sequence[float]]] = {
    "max_depth": ("depth", "The deepest simulation of a search, in moves.", powers_of_two(512)),
    "visit_entropy": ("visit_entropy", "Of a root's visits, in nats.", NATS),
    "visit_top_share": ("visit_top_share", "Of a root's most visited action.", SHARES),
    "q_entropy": ("q_entropy", "Of the softmax of a root's Q, in nats.", NATS),
    "q_top_share": ("q_top_share", "The largest term of that softmax.", SHARES),
}

_Totals = dict[tuple[str, ...], float]  # by a counter's name, and its own label's value


class IsmctsFamilies(Collector):
    """The counters are plain numbers, since `prometheus_client` would take a lock for each."""

    def __init__(self, registry: CollectorRegistry, labels: Sequence[str]) -> None:
        self._labels = labels
        self._totals: dict[tuple[str, ...], _Totals] = {}
        self.histograms = {
            field: Histogram(f"leafpool_ismcts_{name}", documentation, labels, bounds, registry)
            for field, (name, documentation, bounds) in _HISTOGRAMS.items()
        }
        registry.register(self)

    def totals(self, *values: str) -> _Totals:
        return self._totals.setdefault(values, collections.defaultdict(float))

    def collect(self) -> Iterator[CounterMetricFamily]:
        for name, (documentation, own) in _COUNTERS.items():
            labels = [*self._labels, own[0]] if own else self._labels
            family = CounterMetricFamily(f"leafpool_ismcts_{name}", documentation, labels=labels)
            for values, totals in list(self._totals.items()):
                for value in zip(own[1]) if own else [()]:
                    family.add_metric([*values, *value], totals.get((name, *value), 0))
            yield family


class IsmctsMetrics:
    """The series of one game and model, which their `EngineMetrics` guards."""

    def __init__(self, families: IsmctsFamilies, game: str, model: str) -> None:
        self._totals = families.totals(game, model)
        self._histograms = {
            field: histogram.labels(game, model) for field, histogram in families.histograms.items()
        }

    def record(self, searches: Records) -> None:
        """Add the `DIAGNOSTICS` of some searches."""
        totals, tally = self._totals, searches["tally"]
        totals["searches",] += len(searches)
        totals["selections", "root"] += len(searches)
        for counter, field in _SUMS.items():
            totals[counter] += float(tally[field].sum())
        for reason in StopCounts._fields:
            totals["stops", reason] += float(searches["stops"][reason].sum())
        for number, reason in enumerate(FALLBACK_REASONS, 1):
            totals["fallbacks", reason] += int(np.count_nonzero(searches["fallback"] == number))
        progress = tally["progress_delta_sum"]
        totals["progress", "gain"] += float(progress[progress > 0].sum())
        totals["progress", "loss"] -= float(progress[progress < 0].sum())
        for number in range(searches["rounds"].max()):
            label = ROUNDS[min(number, len(ROUNDS) - 1)]
            rounds = searches["trace"][:, number][searches["rounds"] > number]
            totals["rounds", label] += len(rounds)
            for name, total in zip(_ROUND_SUMS, rounds.sum(axis=0).tolist(), strict=True):
                totals[name, label] += total
        for field, series in self._histograms.items():
            series.observe_all(tally[field])
