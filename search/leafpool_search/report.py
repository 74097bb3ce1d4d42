"""The arrays in which kernels hand over the results of many searches at once."""

import itertools
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from leafpool_search.compiled import FLOAT, INT, Floats, Ints, Record, Records, kernel, record
from leafpool_search.game import StopReason
from leafpool_search.improvement import expected_value
from leafpool_search.result import SearchResult, SearchStats

if TYPE_CHECKING:
    from leafpool_search.ismcts.runtime_stats import ISMCTSRuntimeStats

# A search's moves are its root actions, from `start`, then its principal variation.
SUMMARY = record(
    start=np.int32,
    pv_start=np.int32,
    end=np.int32,
    root_value=np.float32,
    root_v_hat=np.float32,
    stop_reason=np.int32,
    seed=np.uint64,
    **dict.fromkeys(SearchStats._fields, np.int32),
)
_SUMMARY_STRUCT = struct.Struct("".join(SUMMARY[name].char for name in SUMMARY.names or ()))
_FIRST_STAT = -len(SearchStats._fields)
_MOVE_DTYPES: list[Any] = [INT, INT, INT, FLOAT, FLOAT, FLOAT]
_STOP_REASONS = {reason.value: reason for reason in StopReason}


class Report(NamedTuple):
    """A summary per search. The other arrays have an entry per move."""

    summaries: Records
    slots: Ints  # the state that the move is played in
    actions: Ints
    visits: Ints
    policy: Floats
    priors: Floats
    q_values: Floats

    @staticmethod
    def empty(searches: int, moves: int) -> "Report":
        return Report(
            np.frombuffer(bytearray(searches * SUMMARY.itemsize), SUMMARY),
            *[np.empty(moves, dtype) for dtype in _MOVE_DTYPES],
        )

    def results(
        self, names: list[str], diagnostics: "Sequence[ISMCTSRuntimeStats]" = ()
    ) -> list[SearchResult]:
        """The searches one by one, given the name of each move."""
        summaries, _, _, visits, policy, priors, q_values = self
        new: Any = tuple.__new__  # a named tuple's own constructor takes twice as long
        results = []
        for summary, its_diagnostics in zip(
            _SUMMARY_STRUCT.iter_unpack(summaries.tobytes()),
            diagnostics or itertools.repeat(None),
            strict=False,
        ):
            start, pv, end, value, v_hat, reason, seed = summary[:_FIRST_STAT]
            root = slice(start, pv)
            fields = (
                names[pv],
                names[root],
                visits[root],
                policy[root],
                priors[root],
                q_values[root],
                value,
                v_hat,
                names[pv:end],
                seed,
                _STOP_REASONS[reason],
                new(SearchStats, summary[_FIRST_STAT:]),
                None,
                its_diagnostics,
            )
            results.append(new(SearchResult, fields))
        return results


@kernel
def write_root(report: Report, summary: Record, search: Record, arms: Records, start: int) -> None:
    """Write the statistics of `search` and its root's `arms`. `append_move` names them."""
    summary.start = summary.end = start
    summary.pv_start = start + len(arms)
    summary.root_value = expected_value(arms)
    summary.seed = search.seed
    summary.simulations = search.simulations
    summary.network_calls = search.network_calls
    summary.network_evaluations = search.network_evaluations
    summary.cache_hits = search.cache_hits
    summary.collisions = search.collisions
    summary.max_depth = search.max_depth
    prior_sum = 0.0
    for arm in arms:
        prior_sum += arm.prior
    for i, arm in enumerate(arms):
        report.visits[start + i] = arm.visits
        report.policy[start + i] = arm.policy
        report.priors[start + i] = arm.prior / prior_sum
        report.q_values[start + i] = arm.q


@kernel
def append_move(report: Report, summary: Record, slot: int, action: int) -> None:
    report.slots[summary.end] = slot
    report.actions[summary.end] = action
    summary.end += 1
