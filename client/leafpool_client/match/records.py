"""Finished games as JSON Lines, one game a line. `docs/match.md` describes the format."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NotRequired, TextIO, TypedDict, cast

from leafpool_client.match.errors import MatchError

FORMAT_VERSION = 2  # Only live games need it, whose moves an older reader would try to replay.
REPLAYED_VERSION = 1
VERSION_KEY = "leafpool_match"  # on every line, so that files can be joined and split


class Decision(TypedDict):
    """A move that a player chose, in the position after the game's first `ply` moves."""

    ply: int
    mover: int
    value: float | None  # the player's own estimate for `mover`, if it gave one
    seconds: float
    observation: NotRequired[str]  # in a live game, the position as a `start` with no moves


class GameRecord(TypedDict):
    """One game. Player 0 is the one who starts an even game: Black in shogi."""

    game: str
    start: str
    moves: list[str]  # from `start` to the end, the opening's and those of chance included
    winner: int | None
    value: float  # the result for player 0
    rule: str
    decisions: list[Decision]
    players: list[str]  # the names of players 0 and 1
    pair: int  # the two games of a pair have the same opening
    side_of_a: int  # which player the match's first contestant was
    lead: NotRequired[float | None]  # player 0's at the end of a live game


def write_record(file: TextIO, record: GameRecord) -> None:
    """Add a line and flush it, so that a match that is interrupted keeps its games."""
    version = FORMAT_VERSION if "lead" in record else REPLAYED_VERSION
    print(json.dumps({VERSION_KEY: version, **record}), file=file, flush=True)


def read_records(paths: Iterable[Path]) -> Iterator[GameRecord]:
    """The games of these files, or `MatchError` with the line that is at fault."""
    for path in paths:
        try:
            with path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    if line.strip():
                        yield parse_record(line, f"{path}, line {number}")
        except OSError as error:
            raise MatchError(f"cannot read {path}: {error.strerror}") from None


def parse_record(line: bytes, where: str) -> GameRecord:
    """Return the game on one line, or raise a `MatchError` that begins with `where`."""
    try:
        fields = json.loads(line)
    except ValueError as error:
        raise MatchError(f"{where} is not JSON: {error}") from None
    if not isinstance(fields, dict) or VERSION_KEY not in fields:
        raise MatchError(f"{where} is not a record of a Leafpool match")
    if (version := fields.pop(VERSION_KEY)) not in (REPLAYED_VERSION, FORMAT_VERSION):
        raise MatchError(
            f"{where} has format {version}, and this release reads 1 to {FORMAT_VERSION}"
        )
    if missing := GameRecord.__required_keys__ - fields.keys():
        raise MatchError(f"{where} has no {', '.join(sorted(missing))}")
    if damaged := ", ".join(_damaged_fields(fields)):
        raise MatchError(f"{where} is damaged in its {damaged}")
    return cast(GameRecord, fields)


def _damaged_fields(fields: dict[str, Any]) -> Iterator[str]:
    """Among those that a game is replayed or learned from."""
    moves, decisions = fields["moves"], fields["decisions"]
    if not isinstance(fields["start"], str):
        yield "start"
    if not isinstance(fields["value"], int | float):
        yield "value"
    if not isinstance(fields.get("lead"), int | float | None):
        yield "lead"
    if not isinstance(moves, list) or not all(isinstance(move, str) for move in moves):
        yield "moves"
    elif not isinstance(decisions, list) or not all(_is_decision(d, len(moves)) for d in decisions):
        yield "decisions"


def _is_decision(fields: object, plies: int) -> bool:
    match fields:
        case {"ply": int(ply), "mover": int(0 | 1), "value": None | int() | float(), **rest}:
            return 0 <= ply < plies and isinstance(rest.get("observation", ""), str)
    return False
