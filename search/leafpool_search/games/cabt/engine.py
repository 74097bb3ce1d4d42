"""The engine's search calls, through ctypes. It trusts its input, and crashes on a bad one."""

import array
import ctypes
import functools
import json
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from leafpool_search.errors import GameError, InvalidInputError
from leafpool_search.plugin import StepRefusedError

Json: TypeAlias = dict[str, Any]

DECK_SIZE = 60
POKEMON = 0  # a card's type; some Trainer cards are marked basic too
INTERNAL_ERROR = 99
# An agent keeps a little for each id that it has issued, until its search is ended.
IDS_PER_SEARCH = 100_000
_INTS = POINTER(c_int)
SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "GameInitialize": (None,),
    "AllCard": (c_char_p,),
    "AgentStart": (c_void_p,),
    "SearchBegin": (c_char_p, c_void_p, c_char_p, c_int, *[_INTS] * 6, c_int),
    "SearchStep": (c_char_p, c_void_p, c_int64, _INTS, c_int),
    "SearchRelease": (None, c_void_p, c_int64),
    "SearchEnd": (None, c_void_p),
}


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
    pointer: int
    issued: int = 0
    held: int = 0


class Handle(NamedTuple):
    agent: _Agent
    search_id: int


@functools.cache
def open_library(path: str) -> Any:
    """Load and initialize the library once per process, as a second `GameInitialize` crashes."""
    try:
        library = ctypes.CDLL(path)
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError) as error:
        raise GameError(f"cannot use {path} as the CABT engine: {error}") from None
    library.GameInitialize()
    return library


class Engine:
    """One thread's simulator. Two agents alternate, so that each falls idle even under load."""

    def __init__(self, library: Any) -> None:
        self._library = library
        cards = json.loads(library.AllCard())
        self.card_ids = frozenset(card["cardId"] for card in cards)
        self.basic_pokemon = frozenset(
            card["cardId"] for card in cards if card["basic"] and card["cardType"] == POKEMON
        )
        self._padding = [min(self.basic_pokemon)] * DECK_SIZE
        self._agents = [_Agent(library.AgentStart()) for _ in range(2)]

    def begin(self, blob: bytes, hidden: Hidden) -> tuple[Handle, Json]:
        """Create the world with these hidden cards, and return its handle and observation."""
        if self._agents[0].issued > IDS_PER_SEARCH and not self._agents[1].held:
            self._agents.reverse()
        agent = self._agents[0]
        # The arrays carry no length, and the engine reads as many cards as the blob asks for.
        arrays = [c_ints([*cards, *self._padding][:DECK_SIZE]) for cards in hidden]
        reply = json.loads(self._library.SearchBegin(agent.pointer, blob, len(blob), *arrays, 0))
        if error := reply["error"]:
            raise InvalidInputError(f"start: the engine refuses this position with error {error}")
        return _held(agent, reply["state"])

    def step(self, handle: Handle, indices: Sequence[int]) -> tuple[Handle, Json]:
        """Select the options `indices`, and return the new state's handle and observation."""
        agent, search_id = handle
        text = self._library.SearchStep(agent.pointer, search_id, c_ints(indices), len(indices))
        reply = json.loads(text)
        if (error := reply["error"]) == INTERNAL_ERROR:
            raise StepRefusedError
        if error:
            raise GameError(f"the CABT engine refuses the options {indices} with error {error}")
        return _held(agent, reply["state"])

    def release(self, handle: Handle) -> None:
        agent, search_id = handle
        self._library.SearchRelease(agent.pointer, search_id)
        agent.held -= 1
        if not agent.held:
            self._library.SearchEnd(agent.pointer)
            agent.issued = 0


def _held(agent: _Agent, state: Json) -> tuple[Handle, Json]:
    agent.issued += 1
    agent.held += 1
    return Handle(agent, state["searchId"]), state["observation"]


def c_ints(values: Sequence[int]) -> "ctypes.Array[c_int]":
    return (c_int * len(values)).from_buffer(array.array("i", values))
