"""Training examples, written out by hand."""

from leafpool_server.training.examples import encode
from leafpool_server.training.records import Record, Sample, records_table
from leafpool_server.training.settings import Targets


def examples_of(game, *rows):
    """Each row has the moves to a position, its policy by action, and its value."""
    records = [
        Record("", moves, [Sample(len(moves), list(policy), list(policy.values()), None, value)])
        for moves, policy, value in rows
    ]
    return encode(game, records_table(records), Targets())
