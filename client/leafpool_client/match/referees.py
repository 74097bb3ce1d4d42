"""A game of a match in progress, which the server's rules judge."""

import random
import time
from collections.abc import Sequence

from leafpool_client.client import Client
from leafpool_client.hosted_game import HostedGame
from leafpool_client.match.errors import MatchError
from leafpool_client.match.openings import CHANCE, NO_OPENINGS, Opening, random_move
from leafpool_client.match.players import ForfeitError, Seat, Turn
from leafpool_client.match.records import Decision
from leafpool_client.messages import move_names
from leafpool_client.v1 import leafpool_pb2 as pb

DEFAULT_MAX_MOVES = 512  # This applies where an older server's `Inspect` gives no default.


class Referee:
    """It has the server replay the moves for each position."""

    def __init__(self, rules: Client, game: str, opening: Opening, chance: random.Random) -> None:
        self._rules, self._game, self._chance = rules, game, chance
        self.start, self.moves = opening.start, move_names(opening.moves)
        self.decisions: list[Decision] = []

    def advance(self, seats: Sequence[Seat], max_moves: int | None) -> pb.Outcome | None:
        """Play one move, or give the outcome, with player 0's value."""
        turn = self._turn()
        state = turn.state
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
                self._ask(seats[state.mover], turn)
            except ForfeitError as rule:
                return pb.Outcome(winner=1 - state.mover, value=2 * state.mover - 1, rule=str(rule))
        return None

    def _turn(self) -> Turn:
        state = self._rules.inspect(self._game, self.start, self.moves)
        return Turn(self._game, self.start, self.moves, state)

    def _ask(self, seat: Seat, turn: Turn) -> None:
        began = time.monotonic()
        action, value = seat(turn)
        if action not in turn.state.actions:
            raise ForfeitError("illegal_move")
        seconds = round(time.monotonic() - began, 3)
        ply, mover = len(self.moves), turn.state.mover
        self.decisions.append(Decision(ply=ply, mover=mover, value=value, seconds=seconds))
        self.moves.append(action)


class LiveReferee(Referee):
    """It plays in a game that the server hosts, and shows each player only its observation."""

    hosted: HostedGame

    def host(self, reveal_to: Sequence[int]) -> HostedGame:
        """Return the game, whose `with` block must last as long as it is played."""
        if self.moves:
            raise MatchError(NO_OPENINGS.format(self._game))
        seed = self._chance.getrandbits(64)
        self.hosted = self._rules.play(self._game, self.start, seed=seed, reveal_to=reveal_to)
        return self.hosted

    @property
    def lead(self) -> float | None:
        return self.hosted.now.lead if self.hosted.now.HasField("lead") else None

    def _turn(self) -> Turn:
        return Turn(self._game, self.hosted.now.observation, (), self.hosted.now.state)

    def _ask(self, seat: Seat, turn: Turn) -> None:
        super()._ask(seat, turn)
        self.decisions[-1]["observation"] = turn.start
        self.hosted.play(self.moves[-1])
