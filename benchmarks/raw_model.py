"""A model alone, with the server's default threads."""

import contextlib
from pathlib import Path

from benchmarks.measure import Options, Peer
from leafpool_search import Game
from leafpool_server.models import load_model
from leafpool_server.models.samples import sample_positions
from leafpool_server.models.timing import time_batches


def raw_rate(game: Game, path: Path | None, options: Options, precision: str = "auto") -> Peer:
    """Return the best rate over the server's batch size and its half and quarter."""
    with contextlib.closing(load_model(game, path and str(path), precision=precision)) as model:
        leaves = game.leaves(sample_positions(game, model.max_batch, options.seed))
        best = max(
            time_batches(model, leaves.between(0, len(leaves) // part), options.seconds)[1]
            for _ in range(options.rounds)
            for part in (1, 2, 4)
        )
    return Peer("the model alone", best)
