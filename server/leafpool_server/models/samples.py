"""Inputs on which to warm up, time, check and calibrate a network."""

import itertools
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from leafpool_search import CHANCE, Game, LeafpoolError, Leaves, Position
from leafpool_server.models.base import ModelError

if TYPE_CHECKING:
    from leafpool_client import selfplay

MAX_RANDOM_PLIES = 160  # long enough for the promoted pieces and full hands of shogi's endgames
SPARSE = (0, 0.02, 0.05, 0.1)  # The planes of real positions are about this sparse.
EVERY_DENSITY = (*SPARSE, 0.5, 1)  # an empty board and a full one are where conversions go wrong
POSITIONS_PER_GAME = 8  # those of one game are much alike


def blank_leaves(game: Game, rows: int) -> Leaves:
    """Return all-zero inputs, with one action each."""
    inputs = np.zeros((rows, game.layout.row_bytes), np.uint8)
    offsets = np.arange(rows + 1, dtype=np.int32)
    return Leaves(game.layout, inputs, offsets, np.zeros(rows, np.int32))


def probe_leaves(game: Game, densities: Sequence[float]) -> Leaves:
    """Return a row of random bits of each density, with every action, to compare runtimes on.

    They are no positions, so this works for a game that has none to start from.
    """
    rows, layout, rng = len(densities), game.layout, np.random.default_rng(0)
    tensors = [
        np.stack([rng.random(tensor.shape) < density for density in densities])
        for tensor in layout.tensors
    ]
    inputs = layout.float_rows([tensor.astype(np.float32) for tensor in tensors])
    actions = np.tile(np.arange(game.logit_count, dtype=np.int32), rows)
    offsets = np.arange(rows + 1, dtype=np.int32) * game.logit_count
    return Leaves(layout.as_floats, inputs, offsets, actions)


def random_positions(game: Game, seed: int = 0) -> Iterator[Position]:
    """Yield the positions of one game of random play after another."""
    dice = random.Random(seed)
    while True:
        moves, position = list[str](), game.position()
        while position.outcome is None and len(moves) <= MAX_RANDOM_PLIES:
            if position.mover != CHANCE:
                yield position
            moves.append(dice.choice(game.legal_actions(position)))
            position = game.position("", moves)


def sample_positions(game: Game, count: int, seed: int = 0) -> list[Position]:
    return list(itertools.islice(random_positions(game, seed), count))


def calibration_leaves(game: Game, count: int, shards: Path | None) -> Leaves:
    """Return up to `count` positions of the newest self-play games, or else of random ones."""
    try:
        if shards is None:
            return game.leaves(sample_positions(game, 4 * count)[::4])
        positions = list(itertools.islice(_played_positions(game, shards), count))
    except LeafpoolError as error:
        source = shards or f"random games of {game.name}"
        raise ModelError(f"calibration: {source}: {error}") from error
    if len(positions) < 2:
        raise ModelError(f"calibration: {shards} holds no self-play games of {game.name}")
    return game.leaves(positions)


def has_games_of(game: Game, folder: Path) -> bool:
    return any(True for _ in _played_games(game, folder))


def _played_positions(game: Game, folder: Path) -> Iterator[Position]:
    dice = random.Random(0)
    for played in _played_games(game, folder):
        plies = [decision["ply"] for decision in played["decisions"]]
        for ply in dice.sample(plies, min(len(plies), POSITIONS_PER_GAME)):
            yield game.position(played["start"], played["moves"][:ply])


def _played_games(game: Game, folder: Path) -> Iterator["selfplay.Game"]:
    """One folder may hold the runs of all the games that a server has."""
    from leafpool_client import selfplay  # pyarrow is slow to import

    try:
        for shard in reversed(selfplay.shard_paths(folder)):
            if set(selfplay.read_shard(shard, ["game"])["game"].to_pylist()) == {game.name}:
                yield from selfplay.read_games([shard])
    except selfplay.SelfPlayError as error:
        raise ModelError(f"calibration: {error}") from error
