"""The one class to implement for a game of your own."""

import abc
import random
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from leafpool_search.core.symmetry import Transform
from leafpool_search.plugin.live import LiveGame

State = TypeVar("State")
# Keys are compared by their `repr`, so a tuple may hold only numbers, text, None and such tuples.
Key: TypeAlias = str | bytes | int | tuple[Any, ...]


class Action(NamedTuple):
    """One legal action of one state, or one outcome of chance."""

    name: str
    """Its notation in `moves` and in replies. No two in a state have the same."""
    logit: int = 0
    """Its index in the network's output for this state. No two in a state have the same."""
    key: Key | None = None
    """What it does, by default its name. ISMCTS takes actions with equal keys as one, both
    across worlds and within a state, such as playing either of two copies of a card."""
    category: int = 0
    """Its kind, such as attack or retreat. A cap on candidates keeps the best of each first."""
    probability: float = 1.0
    """The weight of an outcome of chance, relative to the others."""
    data: Any = None
    """Anything that `play` would like to have back."""


class StepRefusedError(Exception):
    """Raise this from `play` when a simulator rejects a step and is otherwise unharmed.

    ISMCTS ends that one simulation and counts it. Any other exception fails the whole search.
    """


class Rules(abc.ABC, Generic[State]):
    """A two-player zero-sum game in which one player, or chance, moves at a time.

    A state is any object, and no method may change one. A player may move many times in a row.
    An exception fails the request that caused it and no other; raise `InvalidInputError` if the
    request is at fault. Methods may be called from several threads, though never for one state.
    """

    name: str
    players: tuple[str, str] = ("first", "second")
    input_shapes: Sequence[tuple[int, ...]]
    """The shape of each input of the network, without the batch axis."""
    logit_count: int
    """The length of the network's policy output."""
    max_legal_actions: int | None = None
    """The most actions that a player ever has. Below a large `logit_count` it saves memory."""
    hidden_information: bool = False
    """If true, implement `determinize`."""
    chance: bool = False
    """Whether `mover` can be `CHANCE`, or `play` has randomness of its own."""
    search_bytes: int = 0
    """The memory that each search holds outside the worker, such as in a simulator's process.
    Searches wait for their turn when these would not fit in the worker's limit."""
    symmetries: Sequence[Transform] = ()
    """Each takes the inputs and then the logits of one position, and returns those of its image,
    such as its reflection. Training shows each example as a random one of its images."""
    default_settings: Mapping[str, Any] = {}
    """The game's own defaults for the search that suits it, such as `{"simulations": 200}`."""

    @abc.abstractmethod
    def initial_state(self, start: str) -> State:
        """Return the state that a request's `start` describes, before its `moves` are played."""

    @abc.abstractmethod
    def payoff(self, state: State) -> float | None:
        """Return the first player's payoff, from -1 to 1, or None while the game goes on."""

    @abc.abstractmethod
    def mover(self, state: State) -> int:
        """Return 0, 1 or `CHANCE`.

        This is called only while the game goes on, as are the methods below.
        """

    @abc.abstractmethod
    def actions(self, state: State) -> Sequence[Action]:
        """Return the legal actions, or the outcomes of chance. There must be at least one."""

    @abc.abstractmethod
    def play(self, state: State, action: Action) -> State:
        """Return a new state: `state` after one of its `actions`."""

    @abc.abstractmethod
    def encode(self, state: State) -> Sequence[ArrayLike]:
        """Return an array for each of `input_shapes`, made only from what the mover can see."""

    def information_set(self, state: State) -> Key:
        """Return a key for all that the mover can see.

        States with the same mover and key share a node. ISMCTS calls this at every step, so a key
        that is cheaper than `encode` pays.
        """
        return b"".join(np.asarray(tensor, np.float32).tobytes() for tensor in self.encode(state))

    def determinize(self, state: State, rng: random.Random) -> State:
        """Return a world that looks like `state` to its mover, with all else drawn from `rng`.

        It must not depend on what the mover cannot see. With hidden information ISMCTS plays
        only in such worlds, so the state of a request may be a mere observation.
        """
        raise NotImplementedError("a game with hidden information must implement determinize")

    def previous_decision(self, state: State) -> tuple[State, int] | None:
        """Return a new state: this world at the last decision of a player, with the logit of the
        action that was taken there. Return None if there was none.

        Mirror descent then weighs each world by how likely the opponent's actions were in it.
        """
        return None

    def reveal(self, state: State) -> State:
        """Return the true world for the fixed-hidden search, or raise `InvalidInputError`."""
        return state

    def progress(self, state: State) -> float | None:
        """Return the first player's lead, from -1 to 1, to blend into the values of leaves."""
        return None

    def new_game(self, start: str, rng: random.Random) -> LiveGame:
        """Begin a real game, for rules whose games cannot be replayed from their moves.

        That is so if `play` has randomness of its own, or if a request's state is a mere
        observation. Self-play and matches then store the observation of each decision.
        """
        raise NotImplementedError("this game is replayed from its moves")

    def prepare(self, moves: Sequence[tuple[State, Action]]) -> None:
        """Take note that one search is about to `play` these moves.

        A simulator that is costly to call can make them all at once, and keep the results.
        """

    def release(self, state: State) -> None:
        """Free what `state` holds, such as a simulator's handle.

        It is called once for each state that was returned above, in no set order: a state must
        stay usable after the one that it came from has been released.
        """

    def ending(self, state: State) -> str:
        """Return the name of the rule that ended a finished game."""
        return "the_rules"

    def notation(self, state: State) -> str:
        """Return the state as a `start`, or "" if the game has no such notation."""
        return ""

    def diagram(self, state: State) -> str:
        """Return the state as human-readable lines of text."""
        return str(state)
