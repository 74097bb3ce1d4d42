"""How often players resign, and how often that would have been a mistake."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

RESIGNATION_COLUMNS = ("rule", "winner", "would_resign")


class Resignations(NamedTuple):
    resigned: int  # These games ended by resignation.
    played_out: int  # In these a player would have resigned, and the game went on.
    false: int  # In so many of those, that player then won or drew.

    @property
    def false_rate(self) -> float | None:
        return self.false / self.played_out if self.played_out else None


def count_resignations(games: pa.Table) -> Resignations:
    """Count them in a table of shards, which needs only the `RESIGNATION_COLUMNS`."""
    rules, winners, resigners = (games[name] for name in RESIGNATION_COLUMNS)
    played_out = len(resigners) - resigners.null_count
    resigned, lost = (
        pc.sum(each, min_count=0).as_py()
        for each in (pc.equal(rules, "resignation"), pc.not_equal(winners, resigners))
    )
    return Resignations(resigned, played_out, played_out - lost)
