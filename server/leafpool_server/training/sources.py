"""The files that a network can learn from."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from leafpool_client.match import MatchError, read_records
from leafpool_client.selfplay import HCPE3_FILE, Decision, SelfPlayError, read_games
from leafpool_search import Game, InvalidInputError, LeafpoolError
from leafpool_server.training.examples import Examples, Record, Sample, encode
from leafpool_server.training.hcpe import read_hcpe, read_hcpe3
from leafpool_server.training.settings import PolicyTarget, TrainingConfig, TrainingError

SHARD, MATCH = ".parquet", ".jsonl"
SHOGI_READERS = {".hcpe": read_hcpe, ".hcpe3": read_hcpe3}
SUFFIXES = (SHARD, MATCH, *SHOGI_READERS)
HELD_OUT_EVERY = 32


def read_examples(game: Game, paths: Sequence[Path], config: TrainingConfig) -> Examples:
    """The examples in these files, and in those that are in or below these folders."""
    # Whole games are held out, since the positions of one game give each other away.
    held_out = (number % HELD_OUT_EVERY == 0 for number in itertools.count(1))
    chunks: list[Examples] = []
    for file in [file for path in paths for file in _files(path)]:
        try:
            records = zip(_records(game, file, config.policy_target), held_out, strict=False)
            chunks += encode(game, records, config.outcome_weight)
        except (LeafpoolError, OSError) as error:
            raise TrainingError(f"{file}: {error}") from None
        except (MatchError, SelfPlayError) as error:  # these name the file
            raise TrainingError(str(error)) from None
    if all(chunk.held_out.all() for chunk in chunks):
        raise TrainingError(f"there is no position to learn from in {', '.join(map(str, paths))}")
    return Examples.join(chunks)


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        files = {file for file in path.rglob("*") if file.suffix in SUFFIXES}
        # An export would double its shards' games, and teach those that are held out.
        exports = {file.with_name(HCPE3_FILE) for file in files if file.suffix == SHARD}
        return sorted(files - exports)
    if not path.exists():
        raise TrainingError(f"{path}: no such file or folder")
    if path.suffix not in SUFFIXES:
        raise TrainingError(f"{path}: training data ends in {', '.join(SUFFIXES)}")
    return [path]


def _records(game: Game, path: Path, target: PolicyTarget) -> Iterator[Record]:
    if path.suffix == SHARD:
        return _read_shard(game, path, target)
    if path.suffix == MATCH:
        return _read_match(game, path)
    _require_game("shogi", game)
    return SHOGI_READERS[path.suffix](path)


def _read_shard(game: Game, path: Path, target: PolicyTarget) -> Iterator[Record]:
    for played in read_games([path]):
        _require_game(played["game"], game)
        # After a fallback the policy is another search's, and not the target that was asked for.
        decisions = (each for each in played["decisions"] if each["fallback_reason"] is None)
        samples = [_sample(decision, target) for decision in decisions]
        yield Record(played["start"], played["moves"], samples)


def _sample(decision: Decision, target: PolicyTarget) -> Sample:
    # A root shortcut has no visits.
    by_visits = target is PolicyTarget.VISITS and any(decision["visits"])
    weights = decision["visits"] if by_visits else decision["policy"]
    policy = dict(zip(decision["actions"], weights, strict=True))
    return Sample(decision["ply"], policy, decision["root_value"], decision["outcome"])


def _read_match(game: Game, path: Path) -> Iterator[Record]:
    for played in read_records([path]):
        _require_game(played["game"], game)
        moves, outcomes, samples = played["moves"], (played["value"], -played["value"]), []
        for decision in played["decisions"]:
            ply, value = decision["ply"], decision["value"]
            # A player that gives no value, such as the random one, is not worth imitating.
            policy = {} if value is None else {moves[ply]: 1}
            samples.append(Sample(ply, policy, value, outcomes[decision["mover"]]))
        yield Record(played["start"], moves, samples)


def _require_game(name: str, game: Game) -> None:
    if name != game.name:
        raise InvalidInputError(f"its games are {name}, not {game.name}")
