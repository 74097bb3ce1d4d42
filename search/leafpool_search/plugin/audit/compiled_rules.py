"""A compiled game's functions as `Rules`, run in plain Python."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from leafpool_search.compiled import Words
from leafpool_search.compiled_game import CompiledRules, layout
from leafpool_search.compiled_game.plain import PlainState, widened
from leafpool_search.core.game import CHANCE
from leafpool_search.errors import InvalidInputError
from leafpool_search.plugin.audit.faults import (
    ChangedStateError,
    FailedCallError,
    WrongReturnError,
    fault_of,
)
from leafpool_search.plugin.rules import Action, Rules

FUNCTIONS = {"actions": "legal_actions"}  # for the methods of `Rules` that are named otherwise
WRITERS = {"setup", "read_start", "legal_actions", "play", "encode", "determinize"}
ANSWERERS = {"mover", "weight", "information_set", "progress", "playout_action", "ending"}


class Uncompiled(Rules[bytes]):
    """A state is the bytes of its record, so any change to one is seen at once.

    A fault is raised with no moves, since only the caller knows them.
    """

    def __init__(self, rules: CompiledRules) -> None:
        self.functions, self.name, self.players = rules, rules.name, rules.players
        self.input_shapes, self.logit_count = [tuple(rules.input_shape)], len(rules.actions)
        self.max_legal_actions, self.symmetries = rules.max_legal_actions, rules.symmetries
        self.chance, self.hidden_information = bool(rules.outcomes), bool(rules.determinize)
        self._work, self._layout = layout.work_dtype(rules), layout.input_layout(rules)

    def initial_state(self, start: str) -> bytes:
        state = bytes(self._work["state"].itemsize)
        if self.functions.setup:
            state = self._call("setup", state)[0]
        if start and not self.functions.read_start:
            raise InvalidInputError("start: must be empty, since the game has no read_start")
        return self._call("read_start", state, start)[0] if start else state

    def payoff(self, state: bytes) -> float | None:
        payoff: float | None = self._ask("payoff", state)
        if payoff is not None:
            self.mover(state)  # Kernels ask this of a finished game too.
        return payoff

    def mover(self, state: bytes) -> int:
        mover: int = self._ask("mover", state)
        if mover == CHANCE and not self.chance:
            raise FailedCallError("mover", "gave CHANCE, but the game declares no outcomes", ())
        return mover

    def actions(self, state: bytes) -> Sequence[Action]:
        rules, by_chance = self.functions, self.mover(state) == CHANCE
        self._ask("legal_actions", state, mask := np.zeros(self._work["moves"].shape, np.bool_))
        names, moves = rules.outcomes if by_chance else rules.actions, mask.nonzero()[0].tolist()
        if moves and moves[-1] >= len(names):
            raise FailedCallError("legal_actions", f"marked {moves[-1]}, which has no name", ())
        if by_chance and rules.weight:
            return [Action(names[n], n, probability=self._ask("weight", state, n)) for n in moves]
        return [Action(names[n], n) for n in moves]

    def play(self, state: bytes, action: Action) -> bytes:
        return self._call("play", state, action.logit)[0]

    def encode(self, state: bytes) -> Sequence[Any]:
        encoding, planes = self.functions.encoding, np.zeros((), self._work["input"]["planes"])
        self._ask("encode", state, planes.view(np.bool_) if encoding == "bools" else planes)
        if encoding == "words":
            planes = self._layout.unpack(planes.view(np.uint8)[None])[0][0]
        return [planes]

    def information_set(self, state: bytes) -> int:
        """Return the game's own key. Its default would only repeat the faults of `encode`."""
        return int(self._ask("information_set", state)) if self.functions.information_set else 0

    def determinize(self, state: bytes, rng: random.Random) -> bytes:
        return self._call("determinize", state, generator(rng))[0]

    def previous_decision(self, state: bytes) -> tuple[bytes, int] | None:
        if not self.functions.previous_decision:
            return None
        earlier, taken = self._call("previous_decision", state)
        return None if taken is None else (earlier, taken)

    def progress(self, state: bytes) -> float | None:
        return float(self._ask("progress", state)) if self.functions.progress else None

    def playout_action(self, state: bytes, rng: random.Random) -> Any:
        return self._ask("playout_action", state, generator(rng))

    def ending(self, state: bytes) -> str:
        endings, index = self.functions.endings, self._ask("ending", state) or 0
        if index not in range(len(endings)):
            raise FailedCallError("ending", f"gave {index}, which is no index of endings", ())
        return endings[index]

    def notation(self, state: bytes) -> str:
        return str(self._ask("notation", state) or "")

    def diagram(self, state: bytes) -> str:
        return str(self._ask("diagram", state) or "")

    def fields(self, state: bytes) -> dict[str, Any]:
        record = np.frombuffer(state, self._work["state"])[0]
        return {name: record[name] for name in self.functions.state}

    def _ask(self, function: str, state: bytes, *arguments: Any) -> Any:
        """Call a function that may only read its state, if the game has it."""
        if getattr(self.functions, function) is None:
            return None
        after, answer = self._call(function, state, *arguments)
        if after != state:
            old, new = self.fields(state), self.fields(after)
            changed = [name for name in old if old[name].tobytes() != new[name].tobytes()]
            raise ChangedStateError(function, f"it writes to {', '.join(changed)}", ())
        return answer

    def _call(self, function: str, state: bytes, *arguments: Any) -> tuple[bytes, Any]:
        """Return a copy of the state after a call on it, and the call's answer."""
        plain = PlainState(np.frombuffer(record := bytearray(state), self._work["state"])[0])
        given = [np.int64(each) if isinstance(each, int) else widened(each) for each in arguments]
        try:
            with np.errstate(over="ignore"):  # Compiled integers wrap silently.
                answer = getattr(self.functions, function)(plain, *given)
        except Exception as error:
            raise fault_of(function, error, ()) from error
        if function in WRITERS and answer is not None:
            problem = "returns a value, which would be ignored: write to its argument instead"
            raise WrongReturnError(function, problem, ())
        if function in ANSWERERS and answer is None:
            raise WrongReturnError(function, "returns None, and not a number", ())
        return bytes(record), answer


def as_rules(rules: Rules[Any] | CompiledRules) -> Rules[Any]:
    return Uncompiled(rules) if isinstance(rules, CompiledRules) else rules


def generator(rng: random.Random) -> Words:
    """Return the `Rng` of a compiled game, seeded from `rng`."""
    return np.array([rng.getrandbits(64)], np.uint64)
