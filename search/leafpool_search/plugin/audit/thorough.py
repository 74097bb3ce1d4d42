"""Every check, over as many games as the caller likes."""

import collections
import contextlib
import functools
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from leafpool_search.compiled_game import CompiledRules
from leafpool_search.plugin.audit import compilation, determinism, interface, mutation, secrecy
from leafpool_search.plugin.audit.compiled_rules import FUNCTIONS, Uncompiled, as_rules
from leafpool_search.plugin.audit.faults import ChangedStateError, FailedCallError, FaultError
from leafpool_search.plugin.audit.movers import SharedInputs
from leafpool_search.plugin.audit.probe import Look, Probe
from leafpool_search.plugin.audit.symmetries import check_symmetry
from leafpool_search.plugin.audit.walk import Visit, is_sampled, random_game
from leafpool_search.plugin.rules import Rules, StepRefusedError

MAX_MOVES = 1000
NEVER_AROSE = "no position called for it"
NO_IMAGE = "random play from the start does not reach its images"


@dataclass
class Check:
    """`run` takes a probe, a `Visit` or a `Played`, and a generator, and says if it applied."""

    claim: str
    run: Callable[[Probe, Any, random.Random], bool]
    unit: Literal["position", "game"] = "position"
    costly: bool = False  # It then takes a sample of the positions.
    replays: bool = False  # It then needs the same moves to reach the same state.
    why_not: str = NEVER_AROSE
    passes: int = 0
    faults: dict[str, FaultError] = field(default_factory=dict)  # the shortest for each function

    def note(self, fault: FaultError) -> None:
        known = self.faults.setdefault(fault.function, fault)
        if len(fault.moves) < len(known.moves):
            self.faults[fault.function] = fault


class Audit:
    """A position goes through the checks in order, and only as far as its first fault.

    The later ones rely on the earlier ones, and would report the same fault under other names.
    """

    def __init__(self, rules: Rules[Any] | CompiledRules, start: str = "", seed: int = 0) -> None:
        self._probe, self._seed = Probe(as_rules(rules), start), seed
        self._functions = FUNCTIONS if isinstance(rules, CompiledRules) else {}
        self.name = self._probe.traits.name
        self.games = self.unfinished = 0
        self.turns = collections.Counter[int | None]()  # These count positions by their mover.
        self.results = collections.Counter[int]()  # These count games by the payoff's sign.
        self.is_spoiled = False  # A state has been changed, perhaps one that all games share.
        self._calls = Check("Each call works, and its answer is in range", interface.check_values)
        self._mutation = list(_mutation_checks(self._probe))
        self.checks = [*self._mutation, self._calls, *_later_checks(self._probe)]
        self._can_replay = True

    @property
    def faults(self) -> list[FaultError]:
        return [fault for check in self.checks for fault in check.faults.values()]

    def play_game(self, seconds: float = math.inf) -> None:
        """Check one more game, or as much of it as can be played in `seconds`.

        Its moves depend only on the seed and on its number.
        """
        deadline = time.monotonic() + seconds
        rng = random.Random(f"{self._seed} {self.games}")
        self.games += 1
        with self._noting(self._calls), self._probe.scope():
            played: list[tuple[Visit, Look]] = []
            is_sound = True
            for visit in random_game(self._probe, random.Random(rng.random()), MAX_MOVES):
                self.turns[visit.turn] += 1
                sampled = is_sampled(visit, rng)
                due = [c for c in self.checks if c.unit == "position" and (sampled or not c.costly)]
                is_sound &= all(self._passes(check, visit, rng) for check in due)
                if self.is_spoiled:
                    return
                if is_sound:
                    played.append((visit, self._probe.look(visit.node)))
                if time.monotonic() > deadline:
                    break
            if (payoff := self._probe.payoff(visit.node)) is None:
                self.unfinished += 1
            else:
                self.results[(payoff > 0) - (payoff < 0)] += 1
            if is_sound:
                for check in self.checks:
                    if check.unit == "game" and not self._passes(check, played, rng):
                        break

    def _passes(self, check: Check, subject: Any, rng: random.Random) -> bool:
        if check.replays and not self._can_replay:
            return True
        with self._noting(check), self._probe.scope():
            try:
                check.passes += check.run(self._probe, subject, rng)
            except StepRefusedError:
                pass  # The game may do this, and the check is then moot.
            except determinism.RandomPlayError:
                if not self._probe.traits.chance:
                    raise
                self._withdraw_replays("play has randomness of its own")
            return True
        return False

    @contextlib.contextmanager
    def _noting(self, check: Check) -> Iterator[None]:
        try:
            yield
        except FaultError as fault:
            fault.function = self._functions.get(fault.function, fault.function)
            self.is_spoiled |= isinstance(fault, ChangedStateError)
            if isinstance(fault, determinism.RandomAnswerError):
                self._withdraw_replays("a state's answers vary")
            # These are no verdict on the check that happened to meet them.
            if isinstance(fault, FailedCallError):
                check = self._calls
            elif isinstance(fault, ChangedStateError):
                check = self._mutation[0 if fault.function == "play" else -1]
            check.note(fault)

    def _withdraw_replays(self, reason: str) -> None:
        """Withdraw the checks that replay moves, and all that they have concluded."""
        self._can_replay = False
        for check in self.checks:
            if check.replays:
                check.passes, check.why_not, check.faults = 0, reason, {}


def _mutation_checks(probe: Probe) -> Iterator[Check]:
    if isinstance(probe.rules, Uncompiled):
        yield Check("Only play and determinize change a state", mutation.check_records)
    else:
        yield Check("play leaves its state as it was", mutation.check_play)
        yield Check("No other method changes a state", mutation.check_other_methods, costly=True)


def _later_checks(probe: Probe) -> Iterator[Check]:
    yield Check(
        "Each action has its own name, and a key that can be compared", interface.check_actions
    )
    yield Check("Inputs have their shapes, and are finite", interface.check_inputs)
    yield Check("A state always gets the same answers", determinism.check_answers)
    yield Check("A move always has the same result", determinism.check_play, replays=True)
    yield Check("A game can be replayed", determinism.check_replay, "game", replays=True)
    if probe.traits.hidden_information:
        yield Check("A world looks the same to its mover", secrecy.check_worlds, costly=True)
        claim = "A world depends only on the seed and on what its mover sees"
        yield Check(claim, secrecy.check_draws, "game", replays=True)
    rules = probe.rules
    if isinstance(rules, Uncompiled):
        if rules.functions.playout_action:
            yield Check("playout_action is legal", compilation.check_playout_action)
        yield Check("Compiling changes nothing", compilation.Compilation(rules), "game")
    lacks_history = isinstance(rules, Uncompiled) and not rules.functions.previous_decision
    if probe.traits.has_history and not lacks_history:
        yield Check("previous_decision leads back", determinism.check_history, "game")
    yield Check("An input tells who moves", SharedInputs(), "game", replays=True)
    for number in range(len(probe.traits.symmetries)):
        claim, run = f"symmetries[{number}] holds", functools.partial(check_symmetry, number)
        yield Check(claim, run, "game", replays=True, why_not=NO_IMAGE)
