"""The games of every file format, in the one form that is turned into examples."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

_SAMPLE = pa.struct(
    {
        "ply": pa.int32(),
        "actions": pa.list_(pa.string()),
        "weights": pa.list_(pa.float32()),
        "search_value": pa.float32(),
        "outcome": pa.float32(),
        "observation": pa.string(),
    }
)
SCHEMA = pa.schema(
    {
        "start": pa.string(),
        "moves": pa.list_(pa.string()),
        "samples": pa.list_(_SAMPLE),
        "lead": pa.float32(),
    }
)


class Sample(NamedTuple):
    """What a record says of one position. Values belong to the player to move."""

    ply: int
    actions: Sequence[str]  # An action that is left out has no share of the policy.
    weights: Sequence[float]  # These are parallel to `actions`, and of any scale.
    search_value: float | None
    outcome: float
    observation: str | None = None  # In a live game, this is the position as a `start`.


class Record(NamedTuple):
    """One game. Unless it is live, a sample's position is `start` and the first `ply` moves."""

    start: str
    moves: Sequence[str]
    samples: Sequence[Sample]
    lead: float | None = None  # This is the first player's at the end of a live game.


def records_table(records: Iterable[Record]) -> pa.Table:
    """Return a table with a row for each record, and the columns of `SCHEMA`."""
    return pa.Table.from_struct_array(pa.array(list(records), pa.struct(SCHEMA)))
