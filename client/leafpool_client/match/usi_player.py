"""An outside shogi engine as a player."""

import contextlib
import dataclasses
import os
import random
import re
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence

from leafpool_client.match.errors import MatchError
from leafpool_client.match.players import Choice, ForfeitError, Player, Seat, Turn
from leafpool_client.usi.notation import value_of, write_position
from leafpool_client.usi.process import EngineProcess

START_SECONDS = 300  # an engine may compile its network
MAX_PROCESSES = 4  # by default, since each has a hash table or a network of its own
MAX_SECONDS_WITHOUT_CLOCK = 600
_SCORE = re.compile(r" score (?:cp ([-+]?\d+)|mate (-?))")
_LESSER_LINE = re.compile(r" multipv (?!1\b)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class UsiLimits:
    """An engine's clock, in seconds, and the other limits of its `go` command."""

    time: float = 0.0
    increment: float = 0.0
    byoyomi: float = 0.0
    nodes: int = 0
    depth: int = 0
    grace: float = 1.0  # how late a move may be

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= 10**9:
                raise MatchError(f"{name}: {value} is not between 0 and {10**9}")
        if self.increment and self.byoyomi:
            raise MatchError("a clock has an increment or a byoyomi, not both")
        if not (self.has_clock or self.nodes or self.depth):
            raise MatchError("a USI engine needs one of time, increment, byoyomi, nodes and depth")

    @property
    def has_clock(self) -> bool:
        return bool(self.time or self.increment or self.byoyomi)

    def go(self, time_left: float) -> str:
        """The opponent may have no clock, so the engine is told that both have its own."""
        times: dict[str, float] = {}
        if self.has_clock:
            times = {"btime": time_left, "wtime": time_left}
            fischer = {"binc": self.increment, "winc": self.increment}
            times |= fischer if self.increment else {"byoyomi": self.byoyomi}
        words = [f"{name} {round(1000 * seconds)}" for name, seconds in times.items()]
        words += [f"{name} {n}" for name, n in (("nodes", self.nodes), ("depth", self.depth)) if n]
        return " ".join(["go", *words])

    def deadline(self, time_left: float) -> float:
        if not self.has_clock:
            return MAX_SECONDS_WITHOUT_CLOCK
        return time_left + self.increment + self.byoyomi + self.grace


class UsiPlayer(Player):
    """Each game in progress has a process. One that hangs or ends forfeits, and is replaced."""

    def __init__(
        self, name: str, command: Sequence[str], limits: UsiLimits, options: Mapping[str, str]
    ) -> None:
        self.name = name
        self.parallel_games = 1 if limits.has_clock else min(os.cpu_count() or 1, MAX_PROCESSES)
        self._command, self._limits, self._options = command, limits, options
        self._idle: list[EngineProcess] = []

    @contextlib.contextmanager
    def seat(self, luck: random.Random) -> Iterator[Seat]:
        with contextlib.ExitStack() as unless_sound:
            try:
                engine = self._ready_engine(unless_sound)
            except (OSError, EOFError) as error:
                command = shlex.join(self._command)
                raise MatchError(f"the engine {command} does not start: {error}") from None
            seat = _EngineSeat(engine, self._limits)
            yield seat
            if not seat.broken:
                unless_sound.pop_all()
                self._idle.append(engine)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _ready_engine(self, owner: contextlib.ExitStack) -> EngineProcess:
        # None may be idle, or the one that is may have failed since its last move.
        with contextlib.suppress(IndexError, EOFError, TimeoutError):
            return _new_game(owner.enter_context(self._idle.pop()))
        owner.close()
        engine = owner.enter_context(EngineProcess(self._command))
        engine.send("usi")
        engine.read_until("usiok", START_SECONDS)
        for name, value in self._options.items():
            engine.send(f"setoption name {name} value {value}")
        return _new_game(engine)


class _EngineSeat:
    def __init__(self, engine: EngineProcess, limits: UsiLimits) -> None:
        self._engine, self._limits, self._time_left = engine, limits, limits.time
        self.broken = False

    def __call__(self, turn: Turn) -> Choice:
        limits, began = self._limits, time.monotonic()
        self._engine.send(write_position(turn.start, turn.moves), limits.go(self._time_left))
        try:
            *infos, answer = self._engine.read_until("bestmove", limits.deadline(self._time_left))
        except (TimeoutError, EOFError) as error:
            self.broken = True
            late = isinstance(error, TimeoutError)
            raise ForfeitError("time_forfeit" if late else "engine_failure") from None
        self._time_left = max(0, self._time_left + limits.increment - (time.monotonic() - began))
        action = "".join(answer.split()[1:2])
        if action == "resign":
            raise ForfeitError("resignation")
        return Choice(action, _last_value(infos))


def _new_game(engine: EngineProcess) -> EngineProcess:
    engine.send("isready")
    engine.read_until("readyok", START_SECONDS)
    engine.send("usinewgame")
    return engine


def _last_value(infos: Sequence[str]) -> float | None:
    for line in reversed(infos):
        if (score := _SCORE.search(line)) and not _LESSER_LINE.search(line):
            centipawns, mate_sign = score.groups()
            return value_of(int(centipawns)) if centipawns else -1.0 if mate_sign else 1.0
    return None
