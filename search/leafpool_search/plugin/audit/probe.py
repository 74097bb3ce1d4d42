"""Calls the rules for the checks, and knows how each state came about."""

import contextlib
import functools
import math
import operator
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leafpool_search.compiled import Floats
from leafpool_search.core.game import CHANCE
from leafpool_search.plugin import checks
from leafpool_search.plugin.audit.faults import FailedCallError, FaultError, fault_of
from leafpool_search.plugin.checks import overrides
from leafpool_search.plugin.rules import Action, Rules, StepRefusedError
from leafpool_search.plugin.summary import traits_of

_Answer = TypeVar("_Answer")


class OutOfTimeError(Exception):
    """The probe's deadline has passed."""


class Node(NamedTuple):
    """A state and its history."""

    state: Any
    moves: tuple[str, ...]
    remake: Callable[[], "Node"]
    """Take the last step again, for a state that no method has seen yet."""
    is_world: bool = False
    """Whether `determinize` is in its history."""


class Look(NamedTuple):
    """What the rules say of a state, as values that can be compared. Each field is a method's."""

    payoff: float | None = None
    mover: int | None = None
    actions: tuple[Action, ...] = ()
    encode: bytes = b""
    information_set: str = ""
    progress: float | None = None

    @property
    def logits(self) -> dict[int, str]:
        """The name of each action, by its logit."""
        return {action.logit: action.name for action in self.actions}


class Probe:
    """A call that fails, or whose answer breaks the interface, raises `FaultError`.

    States are made within a `scope`, which releases them.
    """

    def __init__(self, rules: Rules[Any], start: str = "", seconds: float = math.inf) -> None:
        self.rules, self.traits, self.start = rules, traits_of(rules), start
        self._deadline = time.monotonic() + seconds
        self._releases = contextlib.ExitStack()

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        outer = self._releases
        try:
            with contextlib.ExitStack() as self._releases:
                yield
        finally:
            self._releases = outer

    def call(self, method: str, node: Node, function: Callable[..., _Answer]) -> _Answer:
        """Return `function(rules, state)`, and blame `method` if that fails."""
        return self._guarded(method, node.moves, function, self.rules, node.state)

    def initial_state(self) -> Node:
        state = self._guarded("initial_state", (), self.rules.initial_state, self.start)
        return self._held(Node(state, (), self.initial_state))

    def play(self, node: Node, action: Action) -> Node:
        """Return the next state, or raise `StepRefusedError`."""
        moves = (*node.moves, str(action.name))
        state = self._guarded("play", moves, self.rules.play, node.state, action)
        if state is None:
            raise FailedCallError("play", "returns None, and not the next state", moves)
        remake = functools.partial(self.play, node, action)
        return self._held(Node(state, moves, remake, node.is_world))

    def follow(self, node: Node, name: str) -> Node | None:
        """Return the state after the move `name`, or None if that cannot be played here."""
        if self.payoff(node) is None:
            for action in self.actions(node):
                if action.name == name:
                    return self.play(node, action)
        return None

    def determinize(self, node: Node, seed: int) -> Node:
        rng = random.Random(seed)
        state = self._guarded("determinize", node.moves, self.rules.determinize, node.state, rng)
        remake = functools.partial(self.determinize, node, seed)
        world = Node(state, (*node.moves, f"determinize:{seed}"), remake, is_world=True)
        return world if state is node.state else self._held(world)

    def previous_decision(self, node: Node) -> tuple[Node, int] | None:
        given = self.call("previous_decision", node, _previous_decision)
        return given and (self._held(node._replace(state=given[0])), given[1])

    def payoff(self, node: Node) -> float | None:
        return self.call("payoff", node, checks.payoff)

    def mover(self, node: Node) -> int:
        return self.call("mover", node, checks.mover)

    def turn(self, node: Node) -> int | None:
        """Return the mover, or None once the game is over."""
        return self.mover(node) if self.payoff(node) is None else None

    def actions(self, node: Node) -> Sequence[Action]:
        return self.call("actions", node, _outcomes if self.mover(node) == CHANCE else _actions)

    def inputs(self, node: Node) -> list[Floats]:
        return self.call("encode", node, _inputs)

    def queries(self, turn: int | None) -> Sequence[str]:
        """Return the fields of `Look` whose methods may be called in a state with that turn."""
        if turn is None:
            return ("payoff",)
        if turn == CHANCE:
            return ("payoff", "mover", "actions")
        optional = [name for name in ("information_set", "progress") if overrides(self.rules, name)]
        return ("payoff", "mover", "actions", "encode", *optional)

    def answer(self, method: str, node: Node) -> Any:
        """Return one field of `Look`, or the text that another method gives for the state."""
        match method:
            case "payoff":
                return self.payoff(node)
            case "mover":
                return self.mover(node)
            case "actions":
                return tuple(sorted(map(_comparable, self.actions(node))))
            case "encode":
                # Adding zero turns -0.0, which a network takes as 0.0, into that.
                return b"".join((array + 0).tobytes() for array in self.inputs(node))
            case "progress":
                value = self.call(method, node, checks.progress)
                return None if math.isnan(value) else value
        return repr(self._guarded(method, node.moves, getattr(self.rules, method), node.state))

    def look(self, node: Node) -> Look:
        return Look(**{name: self.answer(name, node) for name in self.queries(self.turn(node))})

    def _guarded(
        self, method: str, moves: Sequence[str], function: Callable[..., _Answer], *arguments: Any
    ) -> _Answer:
        if method != "release" and time.monotonic() > self._deadline:
            raise OutOfTimeError
        try:
            return function(*arguments)
        except FaultError as fault:  # A compiled game's adapter has named its own function.
            fault.moves = moves
            raise
        except Exception as error:
            if isinstance(error, StepRefusedError) and method == "play":
                raise
            raise fault_of(method, error, moves) from error

    def _held(self, node: Node) -> Node:
        if overrides(self.rules, "release"):
            release = self.rules.release
            self._releases.callback(self._guarded, "release", node.moves, release, node.state)
        return node


def _actions(rules: Rules[Any], state: Any) -> list[Action]:
    return list(checks.actions(rules, state).values())


def _previous_decision(rules: Rules[Any], state: Any) -> tuple[Any, int] | None:
    decision = rules.previous_decision(state)
    return None if decision is None else (decision[0], operator.index(decision[1]))


def _outcomes(rules: Rules[Any], state: Any) -> list[Action]:
    return list(checks.outcomes(rules, state)[0])


def _inputs(rules: Rules[Any], state: Any) -> list[Floats]:
    return [np.array(values, np.float32) for values in rules.encode(state)]


def _comparable(action: Action) -> Action:
    key = repr(action.name if action.key is None else action.key)
    return action._replace(name=str(action.name), key=key, data=None)
