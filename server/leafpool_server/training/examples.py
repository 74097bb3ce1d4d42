"""Training examples: from positions and targets in a game's notation, to packed arrays."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafpool_search import Game, InvalidInputError, Leaves
from leafpool_search.compiled import FLOAT, INT, Bools, Floats, Ints
from leafpool_search.selfplay.replay import Recordings, replay
from leafpool_server.training.settings import Targets

HELD_OUT_EVERY = 32


@dataclass(frozen=True)
class Examples:
    """Positions that are packed as a search's leaves are, with their targets."""

    leaves: Leaves
    policy: Floats  # parallel to `leaves.actions`
    values: Floats  # [rows]
    auxiliary: Floats  # [rows]
    held_out: Bools  # [rows]

    def __len__(self) -> int:
        return len(self.leaves)

    def take(self, rows: np.ndarray) -> "Examples":
        starts = self.leaves.offsets[rows]
        counts = self.leaves.offsets[rows + 1] - starts
        offsets = np.concatenate([[0], np.cumsum(counts)], dtype=np.int32)
        legal = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
        layout, inputs = self.leaves.layout, self.leaves.inputs[rows]
        leaves = Leaves(layout, inputs, offsets, self.leaves.actions[legal])
        by_row = self.values, self.auxiliary, self.held_out
        return Examples(leaves, self.policy[legal], *(each[rows] for each in by_row))

    @staticmethod
    def join(game: Game, parts: Sequence["Examples"]) -> "Examples":
        def joined(field: str, dtype: np.dtype = FLOAT) -> np.ndarray:
            return np.concatenate([np.zeros(0, dtype), *(getattr(part, field) for part in parts)])

        leaves = Leaves.join([part.leaves for part in parts] or [Leaves.empty(game.layout)])
        held_out = joined("held_out", np.dtype(np.bool_))
        return Examples(leaves, joined("policy"), joined("values"), joined("auxiliary"), held_out)


def encode(game: Game, records: pa.Table, targets: Targets) -> Examples:
    """Return the samples of a table with the columns of `records.SCHEMA`, in no useful order."""
    moves, by_game = (records[name].combine_chunks() for name in ("moves", "samples"))
    samples, starts = by_game.flatten(), records["start"].combine_chunks()
    recordings, observations = _recordings(starts, moves, by_game), samples.field("observation")
    if observations.null_count and game.is_live:
        raise InvalidInputError(
            f"a decision has no observation, and the moves of {game.name} cannot be replayed"
        )
    if 0 < observations.null_count < len(observations):
        raise InvalidInputError("some of the decisions have an observation, and others have none")
    searched_at = recordings if observations.null_count else _observed(recordings, observations)
    if not (parts := list(replay(game, searched_at))):
        return Examples.join(game, [])
    rows = np.concatenate([part.samples for part in parts])
    # The sign turns a mover's value into the first player's and back. It is 0 past a game's end.
    signs, progress = np.zeros((2, len(samples)), FLOAT)
    signs[rows] = 1 - 2 * np.concatenate([part.movers for part in parts])
    progress[rows] = np.concatenate([part.progress for part in parts])

    offsets, counts = recordings.sample_offsets, np.diff(recordings.sample_offsets)
    outcomes, searched = (_floats(samples.field(name)) for name in ("outcome", "search_value"))
    leads = _floats(records["lead"].combine_chunks())
    if not np.isfinite(outcomes).all() or np.isinf(searched).any() or np.isinf(leads).any():
        raise InvalidInputError("a value is not a finite number")
    searched = np.where(np.isnan(searched), outcomes, searched)
    ahead = signs * _mean_ahead(searched, signs, offsets, targets.td_lambda)
    values = targets.outcome_weight * outcomes + (1 - targets.outcome_weight) * ahead
    last = np.zeros(len(counts), np.intp)
    np.maximum.at(last, offsets.searchsorted(rows, "right") - 1, rows)
    final = signs * np.where(np.isnan(leads), (signs * progress)[last], leads).repeat(counts)
    auxiliary = np.where(np.isnan(final), searched, final)
    return Examples(
        Leaves.join([part.leaves for part in parts]),
        np.concatenate([part.policy for part in parts]),
        values[rows].astype(FLOAT),
        auxiliary[rows],
        _is_held_out(starts, moves).repeat(counts)[rows],
    )


def _recordings(starts: pa.Array, moves: pa.ListArray, by_game: pa.ListArray) -> Recordings:
    samples = by_game.flatten()
    actions, weights = samples.field("actions"), samples.field("weights")
    target_offsets, shares = _offsets(actions), _floats(weights.flatten())
    if (_offsets(weights) != target_offsets).any() or not (
        np.isfinite(shares) & (shares >= 0)
    ).all():
        raise InvalidInputError("a policy does not give each of its actions a weight of 0 or more")
    texts = moves.flatten(), actions.flatten()
    if any(column.null_count for column in (starts, samples.field("ply"), *texts)):
        raise InvalidInputError("a start, a ply or a move is missing")
    played, targeted = map(pc.dictionary_encode, texts)
    return Recordings(
        names=played.dictionary.to_pylist() + targeted.dictionary.to_pylist(),
        starts=starts.to_pylist(),
        move_offsets=_offsets(moves),
        moves=played.indices.to_numpy(),
        sample_offsets=_offsets(by_game),
        plies=samples.field("ply").to_numpy(),
        target_offsets=target_offsets,
        targets=targeted.indices.to_numpy() + INT.type(len(played.dictionary)),
        weights=shares,
    )


def _observed(recordings: Recordings, observations: pa.Array) -> Recordings:
    """Return each sample as a game of its own, which starts at its observation."""
    count = len(observations)
    return recordings._replace(
        starts=observations.to_pylist(),
        move_offsets=np.zeros(count + 1, INT),
        sample_offsets=np.arange(count + 1, dtype=INT),
        plies=np.zeros(count, INT),
    )


def _mean_ahead(values: Floats, signs: Floats, offsets: Ints, decay: float) -> Floats:
    """Return for the first player the mean of each sample's value and of those that follow it.

    Each counts `decay` times as much as the one before, as in TD(lambda).
    """
    sums, totals = signs * values, np.abs(signs)
    counts = np.diff(offsets)
    for distance in range(2, counts.max() + 1 if decay else 0):
        earlier = offsets[1:][counts >= distance] - distance
        sums[earlier] += decay * sums[earlier + 1]
        totals[earlier] += decay * totals[earlier + 1]
    means: Floats = sums / np.maximum(totals, 1)
    return means


def _is_held_out(starts: pa.Array, moves: pa.ListArray) -> Bools:
    """Whole games are held out, since the positions of one game give each other away.

    The moves decide it, so a game that was played twice is on the same side both times.
    """
    games = pc.binary_join_element_wise(starts, pc.binary_join(moves, " "), "\n")
    digests = map(zlib.crc32, games.cast(pa.binary()).to_pylist())
    return np.fromiter((each % HELD_OUT_EVERY == 0 for each in digests), np.bool_, len(games))


def _offsets(lists: pa.ListArray) -> Ints:
    offsets: Ints = lists.offsets.to_numpy() - lists.offsets[0].as_py()
    return offsets


def _floats(numbers: pa.Array) -> Floats:
    """Return a copy that can be written to, as kernels need, with NaN for null."""
    return np.array(numbers.to_numpy(zero_copy_only=False), FLOAT)
