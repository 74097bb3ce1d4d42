"""The engine's search calls. Each position has a process of its own, which only it can damage."""

import functools
import json
import marshal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import psutil

from leafpool_search.errors import GameError, InvalidInputError
from leafpool_search.games.cabt import native
from leafpool_search.plugin import StepRefusedError
from leafpool_search.plugin.child import Child, ChildLostError

Json: TypeAlias = dict[str, Any]

DECK_SIZE = 60
POKEMON = 0  # a card's type; some Trainer cards are marked basic too
INTERNAL_ERROR = 99
MAX_OPTIONS = 512
# An agent keeps a little for each id that it has issued, until its search is ended.
IDS_PER_SEARCH = 100_000
# A sound call takes microseconds, and other searches wait for one that does not end.
CALL_CPU_SECONDS = 0.2
# A sound process takes a fifth of the first, and of the second for each state that it holds.
MAX_BASE_BYTES, MAX_STATE_BYTES = 64 << 20, 128 << 10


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


class Handle(NamedTuple):
    engine: "Engine"
    agent: _Agent
    search_id: int


@functools.cache
def open_library(path: str) -> Any:
    """Load and initialize the library once per process, as a second `GameInitialize` crashes."""
    try:
        return native.load_library(path)
    except (OSError, AttributeError) as error:
        raise GameError(f"cannot use {path} as the CABT engine: {error}") from None


def engine_command(path: str) -> list[str]:
    """Return the command of an engine's process. It starts sooner without site-packages."""
    return [sys.executable, "-S", "-P", native.__file__, path]


class Cards(NamedTuple):
    ids: frozenset[int]
    basic_pokemon: frozenset[int]


def read_cards(library: Any) -> Cards:
    cards = json.loads(library.AllCard())
    basic = (card for card in cards if card["basic"] and card["cardType"] == POKEMON)
    return Cards(*(frozenset(card["cardId"] for card in each) for each in (cards, basic)))


class Engine(Child):
    """The worlds of one position.

    The library copies `blob` into its memory unchecked, and a damaged one can corrupt whatever
    else is there, at any later call. So this process never gets another.
    """

    max_reply_bytes = 1 << 20

    def __init__(self, command: Sequence[str], seconds: float, cards: Cards, blob: bytes) -> None:
        self._seconds, self._blob = seconds, blob
        self._padding = [min(cards.basic_pokemon)] * DECK_SIZE
        # Two agents alternate, so that each falls idle even in a search that never does.
        self._agents = [_Agent(number) for number in range(native.AGENTS)]
        self._unsent: list[tuple[Any, ...]] = []  # Calls with no result go with the next.
        self._retired = False
        self._measured: psutil.Process | None = None
        self._deadline = time.monotonic() + seconds
        self._seen = 0.0, 0.0  # the deadline of the last call that was checked, and the CPU time
        try:
            super().__init__(command)
            # It tells its own id, since on Windows the child may be only its launcher.
            self._measured = psutil.Process(int(self.ask(marshal.dumps([]))))
        except (OSError, ChildLostError) as error:
            raise GameError(f"cannot start the CABT engine: {error}") from None

    def begin(self, hidden: Hidden) -> tuple[Handle, Json]:
        """Create the world with these hidden cards, and return its handle and observation."""
        if self._agents[0].issued > IDS_PER_SEARCH and not self._agents[1].held:
            self._agents.reverse()
        agent, blob = self._agents[0], self._blob
        # The arrays carry no length, and the engine reads as many cards as the blob asks for.
        arrays = [[*cards, *self._padding][:DECK_SIZE] for cards in hidden]
        reply = self._call("SearchBegin", agent.number, blob, len(blob), *arrays, 0)
        if error := reply["error"]:
            raise InvalidInputError(f"start: the engine refuses this position with error {error}")
        return self._hold(agent, reply["state"])

    def step(self, handle: Handle, indices: Sequence[int]) -> tuple[Handle, Json]:
        """Select the options `indices`, and return the new state's handle and observation."""
        _, agent, search_id = handle
        reply = self._call("SearchStep", agent.number, search_id, list(indices), len(indices))
        if (error := reply["error"]) == INTERNAL_ERROR:
            raise StepRefusedError
        if error:
            raise GameError(f"the CABT engine refuses the options {indices} with error {error}")
        return self._hold(agent, reply["state"])

    def release(self, handle: Handle) -> None:
        _, agent, search_id = handle
        self._unsent.append(("SearchRelease", agent.number, search_id))
        agent.held -= 1
        if not agent.held:
            self._unsent.append(("SearchEnd", agent.number))
            agent.issued = 0
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """End the process as soon as it holds no state."""
        self._retired = True
        if not self._held:
            self.end()

    def exceeded_limit(self) -> str:
        now, deadline = time.monotonic(), self._deadline
        if not self.busy:
            return ""
        if now > deadline:
            return f"gave no answer within {self._seconds:g} s"
        if self._measured is None:
            return ""
        if self._measured.memory_info().rss > MAX_BASE_BYTES + MAX_STATE_BYTES * self._held:
            return "ran out of memory"
        cpu_seconds = sum(self._measured.cpu_times()[:2])
        if self._seen[0] != deadline:
            self._seen = deadline, cpu_seconds
        stuck = cpu_seconds - self._seen[1] > CALL_CPU_SECONDS and deadline == self._deadline
        return f"gave no answer within {CALL_CPU_SECONDS} s of CPU time" if stuck else ""

    @property
    def _held(self) -> int:
        return sum(agent.held for agent in self._agents)

    def _call(self, *call: Any) -> Json:
        calls, self._unsent = [*self._unsent, call], []
        self._deadline = time.monotonic() + self._seconds
        try:
            reply: Json = json.loads(self.ask(marshal.dumps(calls)))
        except ChildLostError as lost:
            raise InvalidInputError(f"start: given this, the game cabt {lost}") from None
        except ValueError:
            raise InvalidInputError("start: given this, the engine's reply is no JSON") from None
        return reply

    def _hold(self, agent: _Agent, state: Json) -> tuple[Handle, Json]:
        observation = state["observation"]
        # Listing their selections could take the worker, which all searches share, too long.
        if observation["select"] and len(observation["select"]["option"]) > MAX_OPTIONS:
            raise InvalidInputError(f"start: this leads to more than {MAX_OPTIONS} options")
        handle = Handle(self, agent, state["searchId"])
        agent.issued += 1
        agent.held += 1
        return handle, observation
