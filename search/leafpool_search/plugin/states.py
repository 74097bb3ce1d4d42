"""The batch stepper that loops over a plug-in's methods.

Each call takes and returns plain arrays, and reports errors in `failures`, so another process
can stand behind it with one round trip.
"""

import functools
import hashlib
import logging
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leafpool_search.compiled import Bytes, Ints, Records
from leafpool_search.core.game import CHANCE, MAX_MOVES, Game, Position, States
from leafpool_search.core.views import BY_PATH, DETERMINIZE, LABEL, REVEAL, STAY, Views
from leafpool_search.plugin import checks
from leafpool_search.plugin.replay import Replay, Script, replay
from leafpool_search.plugin.rules import Action, Key, Rules, StepRefusedError

_log = logging.getLogger(__name__)
_NO_STATE = object()
TYPICAL_STATE_BYTES = 1024  # Only a worker process can measure them.


@dataclass(slots=True)
class _Slot:
    """A state and what was observed of it. With its defaults, it reads as a drawn game."""

    root: int
    state: Any = _NO_STATE
    owned: bool = True  # false for a world that is the root's own state
    mover: int = 0
    payoff: float = 0.0
    actions: dict[int, Action] = field(default_factory=dict)  # by logit


class PluginStates(States):
    """A state is released when its slot is written again, or else with its root.

    `attend` is told each root before the rules work on one of its states.
    """

    has_labels, slot_bytes = True, TYPICAL_STATE_BYTES

    def __init__(
        self,
        game: Game,
        rules: Rules[Any],
        attend: Callable[[int], None] = lambda root: None,
        replay: Replay = replay,
    ) -> None:
        super().__init__(game)
        self._rules, self._attend, self._replay = rules, attend, replay
        self._slots: dict[int, _Slot] = {}
        self._families: dict[int, set[int]] = {}  # the slots of each root, its own included
        self._rng = random.Random()

    @property
    def state_count(self) -> int:
        return len(self._slots)

    @property
    def roots(self) -> list[int]:
        return list(self._families)

    def reserve(self, slots: int) -> None:
        """Do nothing, since the slots are a dictionary that grows by itself."""

    def load(self, slots: Ints, positions: Sequence[Position]) -> None:
        self.load_scripts(slots, [position.state.script for position in positions])

    def load_scripts(self, slots: Ints, scripts: Sequence[Script]) -> None:
        for root, script in zip(slots.tolist(), scripts, strict=True):
            self._families[root] = set()
            slot = self._claim(root, root)
            try:
                slot.state = self._replay(self._rules, script)
                self._observe(slot)
            except Exception as error:
                self._fail(slot, error)

    def release(self, roots: Sequence[int]) -> None:
        for root in roots:
            for number in self._families.pop(root):
                self._drop(self._slots.pop(number))
            self.failures.pop(root, None)

    def compact(self, dropped: Ints, sources: Ints, targets: Ints, parents: Ints) -> None:
        for number in dropped.tolist():
            self._vacate(number)
        for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
            self._vacate(target)
            self._slots[target] = slot = self._slots.pop(source)
            self._families[slot.root] ^= {source, target}

    def _step(self, steps: Records, out: Views, keyed: bool) -> None:
        rows = []
        legal: list[int] = []
        labels: list[tuple[int, int]] = []
        for seed, parent, action, child in steps.tolist():
            try:
                slot = self._advance(parent, action, child, seed)
                key, progress = BY_PATH, math.nan
                if slot.actions:
                    progress = checks.progress(self._rules, slot.state)
                    progress = -progress if slot.mover else progress
                    if keyed:
                        key = _word(self._rules.information_set(slot.state))
                        labels += [_label(each) for each in slot.actions.values()]
                count = len(slot.actions)
                rows.append((key, len(legal), count, slot.payoff, progress, slot.mover, False))
                legal += slot.actions
            except Exception as error:
                refused = keyed and isinstance(error, StepRefusedError) and action >= 0
                rows.append((BY_PATH, len(legal), 0, 0.0, math.nan, 0, refused))
                if not refused:
                    self._fail(self._slots[child], error)
        out.rows[:] = rows
        out.actions[: len(legal)] = legal
        out.labels[: len(labels)] = np.array(labels, LABEL)

    def encode(self, slots: Ints) -> Bytes:
        layout = self.game.layout
        batches = [np.zeros((len(slots), *tensor.shape), np.float32) for tensor in layout.tensors]
        for row, number in enumerate(slots.tolist()):
            slot = self._slots[number]
            if slot.root not in self.failures:
                self._attend(slot.root)
                try:
                    for batch, values in zip(batches, self._encoded(slot), strict=True):
                        batch[row] = values
                except Exception as error:
                    self._fail(slot, error)
        return layout.float_rows(batches)

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        pairs = zip(slots.tolist(), actions.tolist(), strict=True)
        return [str(self._slots[number].actions[action].name) for number, action in pairs]

    def _advance(self, parent: int, action: int, child: int, seed: int) -> _Slot:
        before = self._slots[parent]
        if action == STAY:
            self._attend(before.root)
            return before
        slot = self._claim(child, before.root)
        if slot.root in self.failures:
            return slot
        if action == DETERMINIZE:
            self._rng.seed(seed)
            slot.state = self._rules.determinize(before.state, self._rng)
        elif action == REVEAL:
            slot.state = self._rules.reveal(before.state)
        else:
            slot.state = self._rules.play(before.state, before.actions[action])
        slot.owned = action >= 0 or slot.state is not before.state
        self._observe(slot, seed)
        return slot

    def _observe(self, slot: _Slot, seed: int = 0) -> None:
        """Let chance move until a player must, or the game ends, and note what is seen then."""
        rules = self._rules
        for draws in range(MAX_MOVES):
            if (payoff := checks.payoff(rules, slot.state)) is not None:
                slot.payoff = payoff
                return
            if (mover := checks.mover(rules, slot.state)) != CHANCE:
                slot.mover, slot.actions = mover, checks.actions(rules, slot.state)
                return
            if draws == 0:
                self._rng.seed(seed)
            [outcome] = self._rng.choices(*checks.outcomes(rules, slot.state))
            before, slot.state = slot.state, rules.play(slot.state, outcome)
            rules.release(before)
        raise ValueError(f"chance moved {MAX_MOVES} times in a row")

    def _encoded(self, slot: _Slot) -> list[Any]:
        arrays = [np.asarray(values, np.float32) for values in self._rules.encode(slot.state)]
        shapes = [array.shape for array in arrays]
        if shapes != (wanted := [tensor.shape for tensor in self.game.layout.tensors]):
            raise ValueError(f"encode gave the shapes {shapes}, not {wanted}")
        return arrays

    def _claim(self, number: int, root: int) -> _Slot:
        self._vacate(number)
        self._families[root].add(number)
        self._slots[number] = slot = _Slot(root)
        self._attend(root)
        return slot

    def _vacate(self, number: int) -> None:
        if old := self._slots.pop(number, None):
            self._families[old.root].discard(number)
            self._drop(old)

    def _drop(self, slot: _Slot) -> None:
        if slot.owned and slot.state is not _NO_STATE:
            self._attend(slot.root)
            try:
                self._rules.release(slot.state)
            except Exception:  # the search that had the state may be over, so no one is told
                _log.exception("the game %s failed to release a state", self._rules.name)

    def _fail(self, slot: _Slot, error: Exception) -> _Slot:
        self.failures.setdefault(slot.root, checks.blame(self._rules, error))
        return slot


def _label(action: Action) -> tuple[int, int]:
    key = _action_word(action.name if action.key is None else action.key)
    return key, int(np.int32(action.category))  # One that does not fit fails its own request.


def _word(key: Key) -> int:
    """Hash `key` to 64 bits. Unlike `hash`, this gives the same in every process."""
    data = key if isinstance(key, bytes) else repr(key).encode()
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


_action_word = functools.lru_cache(maxsize=1 << 16, typed=True)(_word)
