"""Finished games, as columns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leafpool_search.compiled import Floats, Ints, Records, Words, record
from leafpool_search.core.referee import Opening
from leafpool_search.core.report import SUMMARY, Report

NO_PLAYER = -1  # This stands in `would_resign` for a game in which nobody would have.
MOVE_LIMIT = "move_limit"  # This rule ends a game that would go on.
RESIGNATION = "resignation"
PLAYED = record(code=np.int32)
DECISION = record(
    summary=SUMMARY, ply=np.int32, mover=np.int32, version=np.int32, observation_bytes=np.int32
)


class Games(NamedTuple):
    """The moves and decisions of all games follow one another, and `*_counts` divides them."""

    seeds: Words
    openings: Sequence[Opening]
    would_resign: NDArray[np.int8]
    endings: Records  # Each is a `STATUS`.
    move_counts: Ints
    moves: Ints  # These are codes, from the first move after the opening, random or not.
    decision_counts: Ints
    decisions: Records  # Each is a `DECISION`.
    report: Report  # It has a search for each decision, and its `action`s are codes.
    move_names: Sequence[str] | NDArray[np.object_]
    rule_names: Sequence[str]
    versions: Sequence[str]
    # Only live games have these: the observation of each decision, and each game's last lead.
    observations: Sequence[str] | None = None
    leads: Floats | None = None

    def names(self, codes: Ints) -> list[str]:
        return list(map(self.move_names.__getitem__, codes.tolist()))


def joined_report(decisions: Records, moves: Records, diagnostics: Records) -> Report:
    """Return the report of decisions that were made at different times, given all their moves."""
    summaries = decisions["summary"].copy()
    lengths = summaries["end"] - summaries["start"]
    shifts = lengths.cumsum(dtype=np.int32) - summaries["end"]
    for field in ("start", "pv_start", "end"):
        summaries[field] += shifts
    return Report(summaries, moves, diagnostics=diagnostics)
