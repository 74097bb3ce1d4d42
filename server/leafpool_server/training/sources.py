"""The files that a network can learn from, in pieces that can be read in any order."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from leafpool_client.match import MatchError
from leafpool_client.match.records import parse_record
from leafpool_client.selfplay import HCPE3_FILE, SelfPlayError, read_shard
from leafpool_client.selfplay.arrays import lengths, lists_of
from leafpool_client.selfplay.shards import has_observations
from leafpool_search import Game, InvalidInputError, LeafpoolError
from leafpool_server.training import hcpe
from leafpool_server.training.examples import Examples, encode
from leafpool_server.training.records import SCHEMA, Record, Sample, records_table
from leafpool_server.training.settings import PolicyTarget, Targets, TrainingError

SHARD, MATCH, HCPE, HCPE3 = SUFFIXES = ".parquet", ".jsonl", ".hcpe", ".hcpe3"
PIECE_POSITIONS = 8192
_DECISION = "decisions.list.element."


class Piece(NamedTuple):
    """Whole games that lie together in a file."""

    path: Path
    start: int  # A shard's piece is the row group of this number, and any other's is bytes.
    stop: int
    positions: int  # It may have fewer to learn from.
    observation_bytes: int = 0


def find_pieces(game: Game, paths: Iterable[Path]) -> list[Piece]:
    """Return the pieces of these files, and of those that are in or below these folders."""
    pieces: list[Piece] = []
    for file in [file for path in paths for file in _files(path)]:
        with _naming(file):
            pieces += (piece for piece in _pieces(game, file) if piece.positions)
    return pieces


def read_examples(game: Game, pieces: Sequence[Piece], targets: Targets) -> Examples:
    """Return the examples in these pieces, or raise an error that names the file at fault."""
    tables = []
    for piece in pieces:
        with _naming(piece.path):
            tables.append(_read(piece, targets.policy_target))
    try:
        # The more games are replayed side by side, the less each costs.
        return encode(game, pa.concat_tables(tables or [SCHEMA.empty_table()]), targets)
    except LeafpoolError:
        for piece, table in zip(pieces, tables, strict=True):
            with _naming(piece.path):
                encode(game, table, targets)
        raise


@contextlib.contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except (LeafpoolError, OSError, pa.ArrowException) as error:
        raise TrainingError(f"{file}: {error}") from None
    except (MatchError, SelfPlayError) as error:  # These name the file.
        raise TrainingError(str(error)) from None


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


def _pieces(game: Game, path: Path) -> Iterator[Piece]:
    if path.suffix == SHARD:
        for name in read_shard(path, ["game"])["game"].unique().to_pylist():
            _require_game(name, game)
        metadata = pq.read_metadata(path)
        for group in range(metadata.num_row_groups):
            chunks = map(metadata.row_group(group).column, range(metadata.num_columns))
            columns = {each.path_in_schema: each for each in chunks}
            column, texts = columns[_DECISION + "ply"], columns.get(_DECISION + "observation")
            # Only the statistics leave out the null that stands for a game with no decision.
            positions = (column.statistics or column).num_values
            yield Piece(
                path, group, group + 1, positions, texts.total_uncompressed_size if texts else 0
            )
        return
    with path.open("rb") as file:
        start = positions = 0

        def piece() -> Piece:
            size = file.tell() - start
            return Piece(path, start, file.tell(), positions, size if game.is_live else 0)

        for count in _count_positions(game, path, file):
            positions += count
            if positions >= PIECE_POSITIONS:
                yield piece()
                start, positions = file.tell(), 0
        yield piece()


def _read(piece: Piece, target: PolicyTarget) -> pa.Table:
    if piece.path.suffix == SHARD:
        return _read_shard(piece, target)
    with piece.path.open("rb") as file:
        file.seek(piece.start)
        data = file.read(piece.stop - piece.start)
    if piece.path.suffix == MATCH:
        return records_table(_read_match(data.split(b"\n"), piece.path))
    return records_table((hcpe.read_hcpe if piece.path.suffix == HCPE else hcpe.read_hcpe3)(data))


def _read_shard(piece: Piece, target: PolicyTarget) -> pa.Table:
    fields = ("ply", "actions", "policy", target.value, "root_value", "outcome", "fallback_reason")
    with pq.ParquetFile(piece.path) as file:
        columns = ["start", "moves", "settings", *(_DECISION + field for field in fields)]
        if is_live := has_observations(file.schema_arrow.field("decisions").type):
            columns += "lead", _DECISION + "observation"
        games = file.read_row_group(piece.start, columns, use_threads=False)
    by_game = games["decisions"].combine_chunks()
    decisions, counts = by_game.flatten(), lengths(by_game)
    if decisions.field("fallback_reason").null_count < len(decisions):
        # After a fallback the policy is another search's, and not the target that was asked for.
        # A search that only skipped a refused action is still the one that was asked for.
        skips = pc.match_substring(games["settings"].combine_chunks(), '"marked_skip"')
        kept = pc.or_(
            decisions.field("fallback_reason").is_null(), skips.take(by_game.value_parent_indices())
        )
        owners = by_game.value_parent_indices().filter(kept).to_numpy()
        decisions = decisions.filter(kept)
        counts = np.bincount(owners, minlength=len(games)).astype(np.int32)
    weights = decisions.field("policy")
    if target is PolicyTarget.VISITS:
        visits = decisions.field("visits")
        totals = np.bincount(visits.value_parent_indices(), visits.flatten(), len(visits))
        weights = pc.if_else(totals > 0, visits.cast(weights.type), weights)  # A shortcut has none.
    ply, actions, value, outcome = map(decisions.field, ("ply", "actions", "root_value", "outcome"))
    observations = decisions.field("observation") if is_live else pa.nulls(len(decisions))
    samples = pa.StructArray.from_arrays(
        [ply, actions, weights, value, outcome, observations], Sample._fields
    )
    leads = games["lead"] if is_live else pa.nulls(len(games))
    table = pa.table(
        [games["start"], games["moves"], lists_of(samples, counts), leads], SCHEMA.names
    )
    return table.cast(SCHEMA)


def _count_positions(game: Game, path: Path, file: BinaryIO) -> Iterator[int]:
    """Move through `file` by whole records, and yield the positions of each step."""
    if path.suffix != MATCH:
        _require_game("shogi", game)
        yield from (hcpe.skip_hcpe if path.suffix == HCPE else hcpe.skip_hcpe3)(file)
        return
    for number, line in enumerate(file, 1):
        if line.strip():
            played = parse_record(line, f"{path}, line {number}")
            _require_game(played["game"], game)
            yield len(played["decisions"])


def _read_match(lines: Iterable[bytes], path: Path) -> Iterator[Record]:
    for played in (parse_record(line, str(path)) for line in lines if line.strip()):
        moves, outcomes, samples = played["moves"], (played["value"], -played["value"]), []
        for decision in played["decisions"]:
            ply, value = decision["ply"], decision["value"]
            # A player that gives no value, such as the random one, is not worth imitating.
            actions = [] if value is None else [moves[ply]]
            outcome, observation = outcomes[decision["mover"]], decision.get("observation")
            samples.append(Sample(ply, actions, [1] * len(actions), value, outcome, observation))
        yield Record(played["start"], moves, samples, played.get("lead"))


def _require_game(name: str, game: Game) -> None:
    if name != game.name:
        raise InvalidInputError(f"its games are {name}, not {game.name}")
