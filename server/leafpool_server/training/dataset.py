"""A torch dataset over files of games, whose memory does not grow with them."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from leafpool_search import Game, load_game
from leafpool_server.settings import MEGABYTE
from leafpool_server.training.batches import PackedBatch, Packer
from leafpool_server.training.settings import (
    BUFFER_MB,
    PolicyTarget,
    Targets,
    TrainingError,
)
from leafpool_server.training.sources import Piece, find_pieces, read_examples

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MIN_POSITION_BYTES = 512  # Even a small position takes about this much while it is read.


class ShardDataset(IterableDataset[PackedBatch]):
    """Yields every position once in each pass, in shuffled batches.

    A pass reads the files in loads of about `buffer_mb`. Each load is pieces drawn from all over
    them, and is shuffled as a whole. The last batch of a load may be smaller than the others.

    Args:
        game: The game, or its name, which workers that are spawned need.
        paths: Files of games, and folders of them.
        batch_size: The positions in a batch.
        held_out: Give only the games that are otherwise left out, about one in 32.
        symmetries: Show each position as a random one of its images.
        seed: With the number of the pass, this decides the order and the images.

    The other arguments are the flags of `leafpool train` with the same names.
    """

    def __init__(
        self,
        game: Game | str,
        paths: Paths,
        batch_size: int = 256,
        *,
        held_out: bool = False,
        symmetries: bool = True,
        seed: int = 0,
        policy_target: str = Targets.policy_target,
        outcome_weight: float = Targets.outcome_weight,
        td_lambda: float = Targets.td_lambda,
        buffer_mb: int = BUFFER_MB,
    ) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size: {batch_size} is less than 1")
        self._named = game
        self._targets = Targets(PolicyTarget(policy_target), outcome_weight, td_lambda)
        listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        self._pieces = require_pieces(self._game, list(map(Path, listed)))
        self._batch_size, self._held_out, self._seed = batch_size, held_out, seed
        self._symmetries, self._buffer_mb, self._passes = symmetries, buffer_mb, 0

    @functools.cached_property
    def _game(self) -> Game:
        return load_game(self._named) if isinstance(self._named, str) else self._named

    def __getstate__(self) -> dict[str, object]:
        """A game cannot be pickled, so a worker loads its own."""
        return {name: value for name, value in vars(self).items() if name != "_game"}

    def __iter__(self) -> Iterator[PackedBatch]:
        # A `DataLoader` gives each worker a new copy of this object, and each pass a new seed.
        worker = get_worker_info()
        number, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        seed = [self._seed, self._passes, worker.seed - number if worker else 0]
        self._passes += 1
        pieces = shuffled(self._pieces, np.random.default_rng(seed))[number::workers]
        rng, pack = np.random.default_rng([*seed, 1 + number]), Packer(self._game)
        for load in loads(self._game, pieces, self._buffer_mb):
            examples = read_examples(self._game, load, self._targets)
            order = rng.permutation(np.flatnonzero(examples.held_out == self._held_out))
            for first in range(0, len(order), self._batch_size):
                batch = examples.take(order[first : first + self._batch_size])
                images = rng.integers(pack.image_count, size=len(batch))
                yield pack(batch, images if self._symmetries else None)
            del examples  # Otherwise two loads would be in memory at once.


def require_pieces(game: Game, paths: Sequence[Path]) -> list[Piece]:
    if not (pieces := find_pieces(game, paths)):
        raise TrainingError(f"there is no position to learn from in {', '.join(map(str, paths))}")
    return pieces


def shuffled(pieces: Sequence[Piece], rng: np.random.Generator) -> list[Piece]:
    return [pieces[number] for number in rng.permutation(len(pieces))]


def loads(game: Game, pieces: Sequence[Piece], buffer_mb: int) -> list[list[Piece]]:
    """Cut `pieces` into runs of like size, each of which takes about `buffer_mb` at most."""
    position_bytes = max(game.layout.row_bytes + 8 * game.typical_actions, MIN_POSITION_BYTES)
    total = sum(piece.positions for piece in pieces)
    size = total * position_bytes + sum(piece.observation_bytes for piece in pieces)
    count = 1 + size // (max(buffer_mb, 1) * MEGABYTE)
    runs: dict[int, list[Piece]] = {}
    before = 0
    for piece in pieces:
        runs.setdefault(before * count // total, []).append(piece)
        before += piece.positions
    return list(runs.values())
