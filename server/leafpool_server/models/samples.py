"""Inputs on which to warm up, time, check and calibrate a network."""

import itertools
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from leafpool_search import CHANCE, Game, LeafpoolError, Leaves, Position
from leafpool_server.models.base import ModelError

MAX_RANDOM_PLIES = 160  # long enough for the promoted pieces and full hands of shogi's endgames
PROBE_ROWS, PROBE_DENSITY = 5, 0.05
POSITIONS_PER_GAME = 8  # those of one game are much alike


def blank_leaves(game: Game, rows: int) -> Leaves:
    """Return all-zero inputs, with one action each."""
    inputs = np.zeros((rows, game.layout.row_bytes), np.uint8)
    offsets = np.arange(rows + 1, dtype=np.int32)
    return Leaves(game.layout, inputs, offsets, np.zeros(rows, np.int32))


def probe_leaves(game: Game, max_rows: int) -> Leaves:
    """Return a few sparse inputs with every action, on which two runtimes should agree.

    They are no positions, so this works for a game that has none to start from.
    """
    rows, layout, rng = min(PROBE_ROWS, max_rows), game.layout, np.random.default_rng(0)
    tensors = [rng.random((rows, *tensor.shape)) < PROBE_DENSITY for tensor in layout.tensors]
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
            position = game.after(position, "", moves)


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
        raise ModelError(f"calibration: {shards} holds no self-play games")
    return game.leaves(positions)


def _played_positions(game: Game, folder: Path) -> Iterator[Position]:
    from leafpool_client import selfplay  # pyarrow is slow to import

    dice = random.Random(0)
    try:
        for played in selfplay.read_games(reversed(selfplay.shard_paths(folder))):
            if played["game"] != game.name:
                raise ModelError(f"calibration: {folder} has games of {played['game']}")
            plies = [decision["ply"] for decision in played["decisions"]]
            for ply in dice.sample(plies, min(len(plies), POSITIONS_PER_GAME)):
                yield game.position(played["start"], played["moves"][:ply])
    except selfplay.SelfPlayError as error:
        raise ModelError(f"calibration: {error}") from error
