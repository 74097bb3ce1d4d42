"""Plays the games of a match, and judges them by the server's rules."""

import contextlib
import random
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass

from leafpool_client.client import Client
from leafpool_client.match.openings import CHANCE, Opening, random_move
from leafpool_client.match.players import ForfeitError, Player, Seat, Turn
from leafpool_client.match.records import Decision, GameRecord
from leafpool_client.messages import move_names
from leafpool_client.v1 import leafpool_pb2 as pb

DEFAULT_MAX_MOVES = 512  # This applies where an older server's `Inspect` gives no default.


@dataclass(frozen=True)
class Match:
    """Two games from each opening, with the sides swapped and the same luck for each side."""

    rules: Client
    game: str
    a: Player
    b: Player
    openings: Sequence[Opening]
    seed: int = 0
    max_moves: int | None = None  # The game is drawn after so many moves by the players.

    def play(self, parallel: int | None = None) -> Generator[GameRecord, None, None]:
        """Each game as it ends. Closing the generator abandons those in progress."""
        parallel = parallel or min(self.a.parallel_games, self.b.parallel_games)
        abandoned = threading.Event()
        with contextlib.closing(self.a), contextlib.closing(self.b):
            pool = ThreadPoolExecutor(parallel, "game")
            try:
                games = [
                    pool.submit(self._play_game, pair, side_of_a, abandoned)
                    for pair in range(len(self.openings))
                    for side_of_a in (0, 1)
                ]
                for game in as_completed(games):
                    yield game.result()
            finally:
                abandoned.set()
                pool.shutdown(cancel_futures=True)

    def _play_game(self, pair: int, side_of_a: int, abandoned: threading.Event) -> GameRecord:
        def luck(whose: object) -> random.Random:
            return random.Random(f"{self.seed} {pair} {whose}")

        players = (self.b, self.a) if side_of_a else (self.a, self.b)
        table = _Table(self.rules, self.game, self.openings[pair], luck("chance"))
        with (
            players[0].seat(luck((0, side_of_a))) as first,
            players[1].seat(luck((1, side_of_a))) as second,
        ):
            while (outcome := table.advance((first, second), self.max_moves)) is None:
                if abandoned.is_set():
                    raise CancelledError
        return GameRecord(
            game=self.game,
            start=table.start,
            moves=table.moves,
            winner=outcome.winner if outcome.HasField("winner") else None,
            value=outcome.value,
            rule=outcome.rule,
            decisions=table.decisions,
            players=[player.name for player in players],
            pair=pair,
            side_of_a=side_of_a,
        )


class _Table:
    """A game in progress."""

    def __init__(self, rules: Client, game: str, opening: Opening, chance: random.Random) -> None:
        self._rules, self._game, self._chance = rules, game, chance
        self.start, self.moves = opening.start, move_names(opening.moves)
        self.decisions: list[Decision] = []

    def advance(self, seats: Sequence[Seat], max_moves: int | None) -> pb.Outcome | None:
        """Play one move, or give the outcome, with player 0's value."""
        state = self._rules.inspect(self._game, self.start, self.moves)
        if state.HasField("outcome"):
            if state.mover == 1 and state.outcome.value:
                state.outcome.value *= -1
            return state.outcome
        if max_moves is None:
            max_moves = state.default_max_moves or DEFAULT_MAX_MOVES
        if state.mover == CHANCE:
            self.moves.append(random_move(state, self._chance))
        elif len(self.decisions) == max_moves:
            return pb.Outcome(rule="move_limit")
        else:
            try:
                self._ask(seats[state.mover], state)
            except ForfeitError as rule:
                return pb.Outcome(winner=1 - state.mover, value=2 * state.mover - 1, rule=str(rule))
        return None

    def _ask(self, seat: Seat, state: pb.InspectResponse) -> None:
        began = time.monotonic()
        action, value = seat(Turn(self._game, self.start, self.moves, state))
        if action not in state.actions:
            raise ForfeitError("illegal_move")
        seconds = round(time.monotonic() - began, 3)
        ply = len(self.moves)
        self.decisions.append(Decision(ply=ply, mover=state.mover, value=value, seconds=seconds))
        self.moves.append(action)
