"""The diagnostics of one ISMCTS. Counts are sums, so those of many searches can be added."""

from typing import Any, NamedTuple

import numpy as np

from leafpool_search.compiled import Records, record


class StopCounts(NamedTuple):
    """Why simulations ended. They add up to the budget."""

    new_node: int  # at an information set that had not been seen
    new_action: int  # at a known information set, where this world offered a new action
    collision: int  # at a node that another simulation of the batch was waiting for
    terminal: int
    repeated_key: int
    depth_cap: int
    step_refused: int  # the simulator refused a step, or the world had no root candidate


class Round(NamedTuple):
    """One round of Sequential Halving."""

    candidates: int
    simulations: int  # of all candidates together
    survivors: int
    max_depth: int

    def __str__(self) -> str:
        quota, remainder = divmod(self.simulations, self.candidates)
        extra = f" + {remainder}" if remainder else ""
        return f"{self.candidates} x {quota}{extra} -> {self.survivors}; depth {self.max_depth}"


class ISMCTSRuntimeStats(NamedTuple):
    """The counters of one search.

    Those of an open-ended search cover all its stages, but `rounds` are those of the last.
    """

    stops: StopCounts
    rounds: tuple[Round, ...]  # empty without halving
    fallback_reason: str | None  # one of FALLBACK_REASONS, if halving could not try a candidate
    nodes: int
    worlds_dealt: int  # with root-state reuse, at most the determinizations
    depth_sum: int  # over the simulations
    max_depth: int
    root_legal: int
    root_kept: int  # after merging and the cap
    inner_selections: int  # choices of an action below the root
    inner_legal: int  # legal actions, summed over those choices
    inner_kept: int
    leaf_batches: int  # batches that had a leaf, not counting the root's
    leaf_unique: int  # distinct positions in those batches; each was encoded once
    leaf_collisions: int
    progress_leaves: int  # simulations that ended at a state with a progress value
    progress_delta_sum: float  # their sum of the root mover's progress gained since the root
    auxiliary_leaves: int  # simulations whose value had the auxiliary head's in it
    visit_entropy: float  # in nats, of the root's real visits
    visit_top_share: float
    q_entropy: float  # of the softmax of the visited root actions' Q
    q_top_share: float

    @property
    def mean_depth(self) -> float:
        return self.depth_sum / max(sum(self.stops), 1)

    @property
    def leaf_items(self) -> int:
        """The simulations that waited in leaf batches."""
        return self.leaf_unique + self.leaf_collisions

    @property
    def mean_progress_delta(self) -> float:
        return self.progress_delta_sum / max(self.progress_leaves, 1)


FALLBACK_REASONS = {
    "root_action_missing": "a candidate was not legal in one of the worlds",
    "root_step_refused": "the simulator refused to play a candidate",
}
REASON_NAMES = (None, *FALLBACK_REASONS)  # Kernels know a reason by its index here.
MAX_ROUNDS = 12  # Halving the most candidates that ISMCTS allows takes this many.

STOPS = record(**dict.fromkeys(StopCounts._fields, np.int32))
TALLY = record(  # These are the plain numbers of `ISMCTSRuntimeStats`, in their order.
    **{
        name: kind
        for name, kind in ISMCTSRuntimeStats.__annotations__.items()
        if kind in (int, float)
    }
)
TRACE = (np.int32, (MAX_ROUNDS, len(Round._fields)))
DIAGNOSTICS = record(stops=STOPS, trace=TRACE, rounds=np.int32, fallback=np.int32, tally=TALLY)


def runtime_stats(diagnostics: Records) -> list[ISMCTSRuntimeStats]:
    """Return `DIAGNOSTICS` records as named tuples."""
    rounds = diagnostics["rounds"]
    traces = diagnostics["trace"][:, : rounds.max(initial=0)]
    columns = diagnostics["stops"], traces, rounds, diagnostics["fallback"], diagnostics["tally"]
    new: Any = tuple.__new__  # A named tuple's own constructor takes twice as long.
    return [
        new(
            ISMCTSRuntimeStats,
            (
                new(StopCounts, stops),
                tuple([new(Round, each) for each in trace[:count]]),
                REASON_NAMES[reason],
                *tally,
            ),
        )
        for stops, trace, count, reason, tally in zip(*(c.tolist() for c in columns), strict=True)
    ]
