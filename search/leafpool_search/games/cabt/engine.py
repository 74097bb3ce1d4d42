"""The engine's states for one position, behind handles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from leafpool_search.errors import GameError, InvalidInputError
from leafpool_search.games.cabt import native
from leafpool_search.games.cabt.hosts import Call, Host, Hosts
from leafpool_search.games.cabt.observation import DECK_SIZE, Observation, Record

INTERNAL_ERROR = 99
CALLS_AT_ONCE = 32  # So many playouts are far within the time that a host allows for a request.
# An agent keeps a little for each id that it has issued, until its search is ended.
IDS_PER_SEARCH = 10_000


class Hidden(NamedTuple):
    """The card ids of all that the mover cannot see. A deck's last card is drawn first."""

    your_deck: Sequence[int]
    your_prize: Sequence[int]
    opponent_deck: Sequence[int]
    opponent_prize: Sequence[int]
    opponent_hand: Sequence[int]
    opponent_active: Sequence[int]  # only if that Pokémon is face down


@dataclass(slots=True)
class _Agent:
    number: int
    issued: int = 0
    held: int = 0
    released: list[int] = field(default_factory=list)  # The engine is told with the next call.


class Handle(NamedTuple):
    agent: _Agent
    search_id: int


class Stepped(NamedTuple):
    handle: Handle
    observation: Observation
    is_drawn: bool  # The engine has shuffled or tossed a coin, and would do so anew.


class _Held(Record, frozen=True):
    observation: Observation
    search_id: int


class _Reply(Record, frozen=True):
    state: _Held | None
    error: int


_decode = msgspec.json.Decoder(_Reply).decode
_has_draw = re.compile(rb'"type":(?:0,"playerIndex"|22,)').search  # These are entries of `logs`.


class Engine:
    """The engine of one position. It takes a host at its first call, and returns it when retired.

    `filler` is the id of a Basic Pokémon, and `blob` the position's `search_begin_input`.
    """

    def __init__(self, hosts: Hosts, filler: int, blob: bytes) -> None:
        self._hosts, self._blob, self._padding = hosts, blob, [filler] * DECK_SIZE
        self.host: Host | None = None
        # Two agents alternate, so that each falls idle even in a search that never does.
        self._agents = [_Agent(number) for number in range(native.AGENTS)]
        self._unsent: list[Call] = []  # Calls with no result go with the next.
        self.held, self._retired = 0, False

    def begin(self, hidden: Hidden) -> Stepped:
        """Create the world with these hidden cards."""
        if self._agents[0].issued > IDS_PER_SEARCH and not self._agents[1].held:
            self._agents.reverse()
        # The arrays carry no length, and the engine reads as many cards as the blob asks for.
        agent, piles = self._agents[0], [[*cards, *self._padding][:DECK_SIZE] for cards in hidden]
        (text,) = self._call([("begin", agent.number, self._blob, piles)])
        if (reply := _read(text)).state is None:
            raise InvalidInputError(
                f"start: the engine refuses this position with error {reply.error}"
            )
        return self._hold(agent, reply.state, False)

    def step(self, steps: Sequence[tuple[Handle, Sequence[int]]]) -> list[Stepped | None]:
        """Select each state's options. A step that fails inside the engine gives None."""
        calls = [("step", at.agent.number, at.search_id, indices) for at, indices in steps]
        results: list[Stepped | None] = []
        for (handle, indices), text in zip(steps, self._call(calls), strict=True):
            if (reply := _read(text)).state is None and reply.error != INTERNAL_ERROR:
                raise GameError(f"the CABT engine refuses {indices} with error {reply.error}")
            state, is_drawn = reply.state, bool(_has_draw(text))
            results.append(self._hold(handle.agent, state, is_drawn) if state else None)
        return results

    def play_out(self, states: Sequence[tuple[Handle, Observation]]) -> list[Observation]:
        """Return how each state's turn ends, or the state as it is if the engine fails in it."""
        calls = [
            ("play_out", at.agent.number, at.search_id, seen.select.max_count, seen.current.turn)
            for at, seen in states
        ]
        ends = [_read(text).state for text in self._call(calls)]
        return [end.observation if end else at[1] for end, at in zip(ends, states, strict=True)]

    def release(self, handle: Handle) -> None:
        agent, search_id = handle
        agent.released.append(search_id)
        agent.held -= 1
        self.held -= 1
        if not agent.held:
            self._unsent.append(("end", agent.number))
            agent.issued, agent.released = 0, []
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """Give the host back as soon as no state is held."""
        self._retired = True
        if not self.held:
            self.end()

    def end(self) -> None:
        """Give the host back, and with it all states."""
        if host := self.host:
            self.host = None
            self._hosts.give_back(host)

    def _call(self, calls: Sequence[Call]) -> list[bytes]:
        replies = []
        for first in range(0, len(calls), CALLS_AT_ONCE):
            self.host = self.host or self._hosts.take()
            unsent, self._unsent = self._unsent, []
            for agent in self._agents:
                if agent.released:
                    unsent.append(("release", agent.number, agent.released))
                    agent.released = []
            replies += self.host.run([*unsent, *calls[first : first + CALLS_AT_ONCE]], self.held)
        return replies

    def _hold(self, agent: _Agent, state: _Held, is_drawn: bool) -> Stepped:
        agent.issued += 1
        agent.held += 1
        self.held += 1
        return Stepped(Handle(agent, state.search_id), state.observation, is_drawn)


def _read(text: bytes) -> _Reply:
    try:
        return _decode(text)
    except ValueError as error:
        raise InvalidInputError(
            f"start: given this, the engine's reply is malformed: {error}"
        ) from None
