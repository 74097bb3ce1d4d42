"""Writes a fleet's games to a run's folder on time, also when a signal stops the run."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from leafpool_client.selfplay.batches import GameBatch
from leafpool_client.selfplay.fleet import Ticks
from leafpool_client.selfplay.folder import RunFolder
from leafpool_client.signals import deferring_stops


def record(
    run: RunFolder,
    start: Callable[[threading.Event], Ticks],
    shard_games: int,
    shard_seconds: float,
) -> None:
    """Store the games that `start` gives, which are to end soon after its event is set.

    Ctrl-C and SIGTERM set the event, and take effect once the games are written.
    """
    with deferring_stops() as stop, contextlib.closing(start(stop)) as ticks:
        run.store(_batches(ticks, run), shard_games, shard_seconds)


def _batches(ticks: Ticks, run: RunFolder) -> Iterator[GameBatch]:
    """While games wait for a shard, a tick is an empty batch, at which the run checks the time."""
    last = None
    for batch in ticks:
        if batch:
            last = batch
            yield batch
        elif last and last.seeds()[-1] not in run.seeds:
            yield last[:0]
