"""The engine's states for one position, behind handles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from leafpool_search.errors import GameError, InvalidInputError
from leafpool_search.games.cabt import native
from leafpool_search.games.cabt.hosts import Call, Hosts
from leafpool_search.games.cabt.observation import DECK_SIZE, Observation, Record
from leafpool_search.plugin import StepRefusedError

INTERNAL_ERROR = 99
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


class _Held(Record, frozen=True):
    observation: Observation
    search_id: int


class _Reply(Record, frozen=True):
    state: _Held | None
    error: int


_decode = msgspec.json.Decoder(_Reply).decode


class Engine:
    """It has one of `hosts` until it is retired and holds no state.

    `filler` is the id of a Basic Pokémon, and `blob` the position's `search_begin_input`.
    """

    def __init__(self, hosts: Hosts, filler: int, blob: bytes) -> None:
        self._hosts, self._host, self._blob = hosts, hosts.take(), blob
        self._padding = [filler] * DECK_SIZE
        # Two agents alternate, so that each falls idle even in a search that never does.
        self._agents = [_Agent(number) for number in range(native.AGENTS)]
        self._unsent: list[Call] = []  # Calls with no result go with the next.
        self._held, self._retired = 0, False
        self.ended = False

    def begin(self, hidden: Hidden) -> tuple[Handle, Observation]:
        """Create the world with these hidden cards, and return its handle and observation."""
        if self._agents[0].issued > IDS_PER_SEARCH and not self._agents[1].held:
            self._agents.reverse()
        # The arrays carry no length, and the engine reads as many cards as the blob asks for.
        piles = [[*cards, *self._padding][:DECK_SIZE] for cards in hidden]
        reply = self._call("begin", agent := self._agents[0], self._blob, piles)
        if reply.state is None:
            raise InvalidInputError(
                f"start: the engine refuses this position with error {reply.error}"
            )
        return self._hold(agent, reply.state)

    def step(self, handle: Handle, indices: Sequence[int]) -> tuple[Handle, Observation]:
        """Select the options `indices`, and return the new state's handle and observation."""
        reply = self._call("step", *handle, indices)
        if reply.error == INTERNAL_ERROR:
            raise StepRefusedError
        if reply.state is None:
            raise GameError(f"the CABT engine refuses options {indices} with error {reply.error}")
        return self._hold(handle.agent, reply.state)

    def play_out(self, handle: Handle, indices: Sequence[int], turn: int) -> Observation | None:
        """Return the observation after `native.Session.play_out`, or None if a step is refused."""
        state = self._call("play_out", *handle, indices, turn).state
        return state.observation if state else None

    def release(self, handle: Handle) -> None:
        agent, search_id = handle
        agent.released.append(search_id)
        agent.held -= 1
        self._held -= 1
        if not agent.held:
            self._unsent.append(("end", agent.number))
            agent.issued, agent.released = 0, []
            if self._retired and not self._held:
                self.end()

    def retire(self) -> None:
        """End as soon as no state is held."""
        self._retired = True
        if not self._held:
            self.end()

    def end(self) -> None:
        """Give the host back, and with it all states."""
        if not self.ended:
            self.ended = True
            self._hosts.give_back(self._host)

    def _call(self, method: str, agent: _Agent, *arguments: object) -> _Reply:
        assert not self.ended  # Another position may have the host now.
        calls, self._unsent = self._unsent, []
        if agent.released:
            calls.append(("release", agent.number, agent.released))
            agent.released = []
        calls.append((method, agent.number, *arguments))
        reply = self._host.run(calls, self._held)
        try:
            return _decode(reply)
        except ValueError as error:
            raise InvalidInputError(
                f"start: given this, the engine's reply is malformed: {error}"
            ) from None

    def _hold(self, agent: _Agent, state: _Held) -> tuple[Handle, Observation]:
        agent.issued += 1
        agent.held += 1
        self._held += 1
        return Handle(agent, state.search_id), state.observation
