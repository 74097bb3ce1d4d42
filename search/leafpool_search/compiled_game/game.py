"""`CompiledRules` as a `Game`: its notation, and the positions that requests give."""

import array
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from leafpool_search.compiled_game import layout
from leafpool_search.compiled_game.compiler import compiled_kernels, plain_kernels
from leafpool_search.compiled_game.faults import function_fault, kernel_fault
from leafpool_search.compiled_game.kernels import constants_of
from leafpool_search.compiled_game.loops import call_with_line_limit
from leafpool_search.compiled_game.plain import PlainState
from leafpool_search.compiled_game.rules import CompiledRules
from leafpool_search.compiled_game.states import CompiledStates, Snapshot
from leafpool_search.core.game import CHANCE, Game, Outcome, Position, States
from leafpool_search.core.symmetry import symmetries_of
from leafpool_search.errors import InvalidInputError, quoted

NO_CODE = -1
SHOWN_MOVES = 20  # An error lists this many of the first legal moves, and of the last.


class _Reached(NamedTuple):
    """What `kernels.replay` returns, after the record that it worked in."""

    work: bytearray
    played: int
    unseen: int
    mover: int
    payoff: float
    ending: int
    move_count: int


class CompiledGame(Game):
    """With `compiled=False` the same functions run as plain Python, where a debugger can follow."""

    is_compiled = has_playouts = True

    def __init__(self, rules: CompiledRules, compiled: bool = True) -> None:
        self.rules, self.name, self.players = rules, rules.name, rules.players
        self.layout, self.logit_count = layout.input_layout(rules), len(rules.actions)
        self.max_legal_actions = constants_of(rules)["MAX_LEGAL_ACTIONS"]
        self.chance, self.hidden_information = bool(rules.outcomes), bool(rules.determinize)
        self.has_progress, self.draw_after = bool(rules.progress), rules.draw_after
        self.has_history = bool(rules.determinize and rules.previous_decision)
        self.default_settings = dict(rules.default_settings)
        shapes = [tuple(rules.input_shape)]
        self.symmetries = symmetries_of(rules.symmetries, shapes, self.logit_count)
        self._work = layout.work_dtype(rules)
        self.state_bytes = self._work["state"].itemsize
        self._padding = bytes(self._work.itemsize - self.state_bytes)
        self._kernels = compiled_kernels(rules) if compiled else plain_kernels(rules)
        names = (*rules.actions, *rules.outcomes)
        # A move may be typed in either case, unless that would be another's name.
        self._codes = {name: code for code, name in enumerate(names)}
        if len({name.lower() for name in names}) == len(names):
            for spell in (str.lower, str.upper, str.capitalize):
                self._codes |= {spell(name): code for code, name in enumerate(names)}
        self._first = self._changed(bytes(self.state_bytes), "setup")

    def _parse(self, start: str, moves: Sequence[str]) -> Position:
        record = self._first
        if start.strip() not in ("", "startpos"):
            if not self.rules.read_start:
                problem = f"should be empty; give a position of {self.name} as moves"
                raise InvalidInputError(f"start: {quoted(start)} {problem}")
            record = self._changed(record, "read_start", start.strip())
        codes = array.array(
            "i", map(self._codes.get, map(str.strip, moves), itertools.repeat(NO_CODE))
        )
        reached = self._replay(record, codes)
        work, played, unseen, mover, payoff, ending, _ = reached
        record = bytes(work[: self.state_bytes])
        if played < len(moves):
            cause = self._why_illegal(record, reached, moves[played], codes[played])
            raise InvalidInputError(f"moves[{played}]: {cause}")
        if self.rules.validate:
            self._ask(record, "validate")
        stand_in = None if unseen < 0 else (unseen, moves[unseen].strip())
        if math.isnan(payoff):
            return Position(self, Snapshot(record, None, stand_in), mover, None)
        outcome = Outcome(None if payoff == 0 else int(payoff < 0), self.rules.endings[ending])
        return Position(self, Snapshot(record, payoff, stand_in), mover, outcome)

    def legal_actions(self, position: Position) -> list[str]:
        return list(self._moves(self._replay(position.state.record, array.array("i"))))

    def chance_outcomes(self, position: Position) -> dict[str, float]:
        if position.mover != CHANCE:
            return {}
        weights = self._moves(self._replay(position.state.record, array.array("i")))
        total = sum(weights.values())
        return {name: weight / total for name, weight in weights.items()}

    def payoff(self, position: Position) -> float | None:
        payoff: float | None = position.state.payoff
        return payoff

    def require_revealed(self, position: Position) -> None:
        position.state.require_seen("since the fixed-hidden search needs all that is hidden")

    def notation(self, position: Position) -> str:
        return str(self._ask(position.state.record, "notation") or "")

    def diagram(self, position: Position) -> str:
        if self.rules.diagram:
            return str(self._ask(position.state.record, "diagram"))
        return (
            "" if self.hidden_information else repr(self._plain(bytearray(position.state.record)))
        )

    def new_states(self) -> States:
        return CompiledStates(self, self.rules, self._kernels, self._work)

    def _replay(self, record: bytes, codes: "array.array[int]") -> _Reached:
        works = np.frombuffer(work := bytearray(record + self._padding), self._work)
        try:
            return _Reached(work, *self._kernels.replay(works, codes))
        except Exception as error:
            raise kernel_fault(self.name, works, error) from error

    def _moves(self, reached: _Reached) -> dict[str, int]:
        """Return the names of the moves that can follow, with the weights of those of chance."""
        work = np.frombuffer(reached.work, self._work)[0]
        moves = work["moves"][: reached.move_count].tolist()
        if reached.mover != CHANCE:
            return dict.fromkeys(map(self.rules.actions.__getitem__, moves), 1)
        pairs = zip(moves, work["weights"].tolist(), strict=False)
        return {self.rules.outcomes[move]: weight for move, weight in pairs if weight}

    def _why_illegal(self, record: bytes, reached: _Reached, name: str, code: int) -> str:
        if not math.isnan(reached.payoff):
            return "the game is already over"
        by_chance = reached.mover == CHANCE
        if code != NO_CODE and by_chance == (code >= self.logit_count):
            move = code - self.logit_count * by_chance
            if cause := self._ask(record, "why_illegal", move):
                return str(cause)
        kind = "outcomes of chance" if by_chance else "legal moves"
        legal = list(self._moves(reached))
        if len(legal) > 2 * SHOWN_MOVES:  # The last ones are often special, like a pass.
            legal[SHOWN_MOVES:-SHOWN_MOVES] = ["..."]
        return f"{quoted(name)} is not one of the {kind}, {quoted(' '.join(legal), limit=400)}"

    def _changed(self, record: bytes, function: str, *arguments: Any) -> bytes:
        self._ask(changed := bytearray(record), function, *arguments)
        return bytes(changed)

    def _ask(self, record: bytes | bytearray, function: str, *arguments: Any) -> Any:
        """Call one of the functions that are never compiled, if the game has it."""
        if (call := getattr(self.rules, function)) is None:
            return None
        state = self._plain(bytearray(record) if isinstance(record, bytes) else record)
        try:
            with np.errstate(over="ignore"):
                return call_with_line_limit(call, state, *arguments)
        except Exception as error:
            failure = function_fault(self.name, function, error)
            raise failure from failure.__cause__

    def _plain(self, record: bytearray) -> PlainState:
        return PlainState(np.frombuffer(record, self._work["state"])[0])
