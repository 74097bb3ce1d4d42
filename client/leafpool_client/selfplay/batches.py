"""Finished games as a server sends them: many in a reply, as Arrow columns."""

import dataclasses
import functools
import json
from collections.abc import Container
from typing import Any, NamedTuple, Self

import pyarrow as pa

from leafpool_client.options import enum_names
from leafpool_client.selfplay.errors import SelfPlayError
from leafpool_client.selfplay.shards import has_observations
from leafpool_client.v1 import leafpool_pb2 as pb

_COLUMNS = frozenset(("seed", "moves", "winner", "value", "rule", "decisions"))


class Setup(NamedTuple):
    """What all the games of a reply have in common."""

    game: str
    start: str
    opening: tuple[str, ...]
    settings: str  # as JSON, in the form of a settings file


@dataclasses.dataclass(frozen=True)
class GameBatch:
    """The games of one reply, a row each. `docs/selfplay.md` describes the columns."""

    setup: Setup
    rows: pa.RecordBatch

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, games: slice) -> Self:
        return dataclasses.replace(self, rows=self.rows[games])

    def seeds(self) -> list[int]:
        seeds: list[int] = self.rows["seed"].to_numpy().tolist()
        return seeds

    def only(self, seeds: Container[int]) -> Self:
        """Return the games that have these seeds."""
        kept = pa.array([seed in seeds for seed in self.seeds()])
        return dataclasses.replace(self, rows=self.rows.filter(kept))

    def observation_bytes(self) -> int:
        if not has_observations((decisions := self.rows["decisions"]).type):
            return 0
        return int(decisions.flatten().field("observation").nbytes)

    def count_decisions(self) -> int:
        offsets = self.rows["decisions"].offsets
        return int(offsets[-1].as_py() - offsets[0].as_py())


def read_batch(reply: pb.SelfPlayResponse, server: str = "the server") -> GameBatch:
    """Read the reply to a request with `columns`. An error names the `server` that sent it."""
    if not (stream := reply.games):
        raise SelfPlayError(
            f"{server} runs an older Leafpool, which cannot send games as columns: upgrade it"
        )
    try:
        rows = pa.ipc.open_stream(stream).read_next_batch()
        rows.validate()
    except (pa.ArrowException, OSError, StopIteration) as error:
        cause = str(error) or "there is no record batch"
        raise SelfPlayError(f"cannot read the games from {server}: {cause}") from None
    if not len(rows):
        raise SelfPlayError(f"{server} sent a reply without a game")
    if missing := _COLUMNS.difference(rows.schema.names):
        raise SelfPlayError(f"the games from {server} lack {', '.join(sorted(missing))}")
    settings = _settings_json(
        reply.config.SerializeToString(), reply.play.SerializeToString(), reply.max_moves
    )
    position = reply.position
    return GameBatch(Setup(position.game, position.start, tuple(position.moves), settings), rows)


@functools.lru_cache(maxsize=16)  # replies share their settings, and JSON is slow to make
def _settings_json(config: bytes, play: bytes, max_moves: int) -> str:
    message = pb.SearchConfig.FromString(config)
    algorithm = message.WhichOneof("algorithm") or "gumbel"
    settings: dict[str, Any] = {"algorithm": algorithm, "max_moves": max_moves}
    parts = getattr(message, algorithm), pb.PlayConfig.FromString(play)
    for field, value in [each for part in parts for each in part.ListFields()]:
        settings[field.name] = enum_names(field.enum_type)[value] if field.enum_type else value
    return json.dumps(settings)
