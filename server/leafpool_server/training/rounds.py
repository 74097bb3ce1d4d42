"""What each round learns from: fixed files, a folder that grows, or the run's own self-play.

Each source yields a round at a time, and the caller trains on that before it asks for the next.
"""

import collections
import functools
import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from leafpool_client import selfplay
from leafpool_client.selfplay.fleet import STALL_SECONDS
from leafpool_client.selfplay.folder import changed_settings
from leafpool_client.selfplay.shards import experiment_of
from leafpool_server.training.dataset import loads, require_pieces, shuffled
from leafpool_server.training.examples import Examples
from leafpool_server.training.publishing import WAIT_SECONDS
from leafpool_server.training.run import Round, Run
from leafpool_server.training.settings import TrainingError
from leafpool_server.training.sources import Piece, find_pieces, read_examples
from leafpool_server.training.versions import Versions

SHARD_GAMES, SHARD_SECONDS = 1024, 60.0
POLL_SECONDS = 0.5

_log = logging.getLogger(__name__)


def from_files(run: Run, paths: Sequence[Path], buffer_mb: int) -> Iterator[Round]:
    """Go through the files in shuffled passes, with one load of them in memory at a time."""
    game, config, mark = run.game, run.config, run.bookmark
    pieces = require_pieces(game, paths)

    def loads_of(epoch: int) -> list[list[Piece]]:
        runs = loads(game, shuffled(pieces, np.random.default_rng([config.seed, epoch])), buffer_mb)
        return list(map(sorted, runs))  # Then files that fit into one load are read only once.

    def read(load: list[Piece]) -> Examples:
        if tuple(load) not in in_memory:
            in_memory.clear()
            in_memory[tuple(load)] = read_examples(game, load, config.targets)
        return in_memory[tuple(load)]

    def batches() -> Iterator[Examples]:
        at = mark.get("epoch", 0), mark.get("load", 0), mark.get("batch", 0)
        for epoch in itertools.count(at[0]):
            for number, load in enumerate(loads_of(epoch)):
                if (epoch, number) < at[:2]:
                    continue
                rng = np.random.default_rng([config.seed, epoch, number])
                order = _shuffled_batches(read(load), config.batch_size, rng)
                for batch in range(at[2] if (epoch, number) == at[:2] else 0, len(order)):
                    mark.update(epoch=epoch, load=number, batch=batch + 1)
                    yield read(load).take(order[batch])

    in_memory: dict[tuple[Piece, ...], Examples] = {}
    held_out = _held_out(read(loads_of(0)[0]))
    yield from itertools.repeat(Round(batches(), held_out, sum(each.positions for each in pieces)))


def following(
    run: Run, folders: Sequence[Path], window: int, ratio: float, on_wait: Callable[[int], object]
) -> Iterator[Round]:
    """Learn from the newest shards, and take at most `ratio` samples for each position that comes.

    The writers are never held up. If they are faster, their older positions go unused.
    """
    game, config, mark = run.game, run.config, run.bookmark
    needed = math.ceil(config.steps * config.batch_size / ratio)
    seen: set[Path] = set()
    recent: dict[Piece, Examples | None] = {}  # The oldest comes first.
    counted_until = mark.setdefault("newest_shard", 0)
    mark.setdefault("unused", 0)

    def look() -> None:
        new = {path for folder in folders for path in folder.rglob("*.parquet")} - seen
        seen.update(new)
        for written, path in sorted((path.stat().st_mtime_ns, path) for path in new):
            pieces = find_pieces(game, [path])
            recent.update(dict.fromkeys(pieces))
            if written > counted_until:
                mark["unused"] += sum(piece.positions for piece in pieces)
                mark["newest_shard"] = max(mark["newest_shard"], written)
        sizes = np.cumsum([piece.positions for piece in reversed(recent)])
        for piece in list(recent)[: -1 - int(sizes.searchsorted(window * needed))]:
            del recent[piece]
        mark["unused"] = min(mark["unused"], sum(piece.positions for piece in recent))

    while True:
        look()
        if mark["unused"] < needed:
            on_wait(needed - mark["unused"])
        while mark["unused"] < needed:
            time.sleep(POLL_SECONDS)
            look()
        mark["unused"] -= needed
        parts = [read or read_examples(game, [it], config.targets) for it, read in recent.items()]
        recent.update(zip(recent, parts, strict=True))
        yield _round_of(run, parts)


def from_self_play(
    run: Run, recipe: selfplay.Recipe, window: int, versions: Versions
) -> Iterator[Round]:
    """Play the recipe's number of games in each round, and learn from the last `window` rounds."""

    def folder(number: int) -> Path:
        return run.games / f"round-{number:04}"

    def read(number: int) -> Examples:
        return read_examples(run.game, find_pieces(run.game, [folder(number)]), run.config.targets)

    def play(number: int) -> None:
        with recipe.naming_lines(), selfplay.open_run(folder(number), recipe.experiment) as shards:
            latest = selfplay.shard_paths(folder(number - 1)) if number else []
            if latest and not shards.shards:
                _note_changes(number, experiment_of(selfplay.read_shard(latest[-1], [])), recipe)
            request = recipe.request_after(shards.shards or latest)
            request.model = versions.name
            seeds = (seed + number * len(recipe.seeds) for seed in recipe.seeds)
            missing = [seed for seed in seeds if seed not in shards.seeds]
            assert versions.client is not None
            servers = {"the server": versions.client}
            games = functools.partial(
                selfplay.play_in_ticks, servers, request, missing, WAIT_SECONDS, STALL_SECONDS
            )
            selfplay.record(shards, games, SHARD_GAMES, SHARD_SECONDS)

    first = run.rounds_done
    earlier = filter(
        lambda number: folder(number).is_dir(), range(max(0, first - window + 1), first)
    )
    recent = collections.deque(map(read, earlier), window)
    for number in itertools.count(first):
        play(number)
        recent.append(read(number))
        yield _round_of(run, recent)._replace(played=selfplay.shard_paths(folder(number)))


def _note_changes(number: int, before: Mapping[str, object], recipe: selfplay.Recipe) -> None:
    """Settings and decks may change between rounds, but that may also be a slip."""
    if changes := changed_settings(before, recipe.experiment):
        _log.warning("round %d plays with other settings than the last: %s", number + 1, changes)


def _round_of(run: Run, parts: Sequence[Examples]) -> Round:
    examples, config = Examples.join(run.game, parts), run.config
    rng = np.random.default_rng([config.seed, run.rounds_done])
    passes = (_shuffled_batches(examples, config.batch_size, rng) for _ in itertools.count())
    batches = map(examples.take, itertools.chain.from_iterable(passes))
    return Round(batches, _held_out(examples), len(examples))


def _shuffled_batches(examples: Examples, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return the rows of each batch of one pass. A few come twice, so that all are full."""
    if not len(examples):
        raise TrainingError("there is no position to learn from: no game has a searched move")
    rows = rng.permutation(np.flatnonzero(~_is_scored(examples)))
    return np.resize(rows, (math.ceil(len(rows) / size), size))


def _held_out(examples: Examples) -> Examples:
    return examples.take(np.flatnonzero(_is_scored(examples)))


def _is_scored(examples: Examples) -> np.ndarray:
    """Where there are so few games that all would be held out, none is."""
    return examples.held_out & ~examples.held_out.all()
