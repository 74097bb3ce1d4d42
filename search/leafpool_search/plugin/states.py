"""The batch stepper that loops over a plug-in's methods.

Each call takes and returns plain arrays, and reports errors in `failures`, so another process
can stand behind it with one round trip. A few lines in a loop cost as much as a fast game's own
methods, so checks are made on whole batches. Each method has a loop of its own, which keeps its
code in the processor's cache.
"""

import array
import collections
import functools
import hashlib
import itertools
import logging
import math
import operator
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from leafpool_search.compiled import FLOAT, INT, Bytes, Ints, Records
from leafpool_search.core.game import MAX_MOVES, Game, Position, States
from leafpool_search.core.views import BY_PATH, DETERMINIZE, LABEL, REVEAL, REWIND, STAY, Views
from leafpool_search.plugin import checks
from leafpool_search.plugin.replay import Replay, Script, replay
from leafpool_search.plugin.rules import Action, Key, Rules, StepRefusedError

_log = logging.getLogger(__name__)
_NO_STATE: Any = object()
_NO_PROGRESS = math.nan
_Logits: TypeAlias = "bytes | array.array[int]"
_logit_of = operator.itemgetter(Action._fields.index("logit"))
TYPICAL_STATE_BYTES = 1024  # Only a worker process can measure them.
KEPT_WORLDS = 64  # of each root


class _Slot:
    """A state and what was observed of it. A new one reads as a drawn game."""

    __slots__ = (
        "actions", "goes_on", "inputs", "key", "labels", "logits", "mover", "owned", "payoff",
        "progress", "refused", "root", "state", "taken",
    )  # fmt: skip

    def __init__(self, root: int) -> None:
        self.root, self.state = root, _NO_STATE
        self.owned = True  # false for a world that is the root's own state
        self.goes_on = self.refused = False
        self.mover, self.payoff, self.progress = 0, 0.0, _NO_PROGRESS
        self.taken = 0  # After `REWIND`, this is the logit of the action that was taken here.
        self.actions: Sequence[Action] = ()
        self.logits: _Logits = b""  # parallel to `actions`
        self.key, self.labels = BY_PATH, b""  # The first step that is keyed fills these in.
        self.inputs = b""  # If the key is made from these, they wait for `encode` to take them.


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
        self._releases, self._has_progress, self._has_keys = (
            checks.overrides(rules, name) for name in ("release", "progress", "information_set")
        )
        self._prepares = checks.overrides(rules, "prepare")
        self._shapes = [tensor.shape for tensor in game.layout.tensors]
        small = game.logit_count <= 256  # Bytes are the quickest to make and to search.
        self._logit_dtype = np.uint8 if small else np.uint32
        self._pack_logits: Callable[[Iterable[int]], _Logits] = bytes if small else _as_words
        self._slots: dict[int, _Slot] = {}
        self._families: dict[int, set[int]] = {}  # the slots of each root, its own included
        self._worlds: dict[int, dict[int, _Slot]] = {}  # by root, and then by seed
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
        loaded = []
        for root, script in zip(slots.tolist(), scripts, strict=True):
            self._vacate(root)
            self._slots[root] = slot = _Slot(root)
            self._families[root], self._worlds[root] = {root}, {}
            self._attend(root)
            try:
                slot.state = self._replay(self._rules, script)
                self._settle(slot, 0)
            except Exception as error:
                self._fail(slot, error)
            loaded.append(slot)
        self._list_actions(loaded)

    def release(self, roots: Sequence[int]) -> None:
        dropped: list[_Slot] = []
        for root in roots:
            dropped += map(self._slots.pop, self._families.pop(root))
            del self._worlds[root]
            self.failures.pop(root, None)
        for slot in dropped if self._releases else ():
            self._drop(slot)
        dropped.sort(key=id)  # Memory that is freed in order is quicker to free and to use again.

    def compact(self, dropped: Ints, sources: Ints, targets: Ints, parents: Ints) -> None:
        for number in dropped.tolist():
            self._vacate(number)
        for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
            self._vacate(target)
            self._slots[target] = slot = self._slots.pop(source)
            self._families[slot.root] ^= {source, target}

    def _step(self, steps: Records, out: Views, keyed: bool) -> None:
        slots = self._advance(steps, keyed)
        self._list_actions(slots)
        if self._has_progress:
            self._add_progress(slots)
        if keyed:
            self._add_keys(slots)
        if not self._write_actions(slots, out):
            for slot in slots:
                self._check_logits(slot)
            self._write_actions(slots, out)
        rows = out.rows
        rows["mover"] = [slot.mover for slot in slots]
        rows["value"] = [slot.payoff for slot in slots]
        if self._has_progress:
            rows["progress"] = [slot.progress for slot in slots]
        if keyed:
            rows["key"] = np.array([slot.key for slot in slots], np.uint64)
            rows["refused"] = [slot.refused for slot in slots]
            if self.game.has_history:
                rows["taken"] = [slot.taken for slot in slots]
            labels = np.frombuffer(b"".join([slot.labels for slot in slots]), np.uint8)
            out.labels.view(np.uint8)[: len(labels)] = labels
        else:
            rows["key"], rows["refused"] = BY_PATH, False

    def encode(self, slots: Ints) -> Bytes:
        layout = self.game.layout
        ends = list(itertools.accumulate(tensor.stored_count for tensor in layout.tensors))
        blank, rows = bytes(ends[-1] * FLOAT.itemsize), []
        for slot in map(self._slots.__getitem__, slots.tolist()):
            if row := slot.inputs:
                slot.inputs = b""
            elif slot.root not in self.failures:
                self._attend(slot.root)
                try:
                    row = self._encoded(slot.state)
                except Exception as error:
                    self.failures[slot.root] = checks.blame(self._rules, error)
            rows.append(row or blank)
        values = np.frombuffer(b"".join(rows), FLOAT).reshape(len(rows), ends[-1])
        return layout.float_rows([values[:, a:b] for a, b in itertools.pairwise([0, *ends])])

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        names, last, by_logit = [], None, dict[int, Action]()
        for number, action in zip(slots.tolist(), actions.tolist(), strict=True):
            if number != last:  # A state's actions usually come together.
                last, slot = number, self._slots[number]
                by_logit = dict(zip(slot.logits, slot.actions, strict=True))
            names.append(str(by_logit[action].name))
        return names

    def _advance(self, steps: Records, keyed: bool) -> list[_Slot]:
        """Play the steps, and return the slots of their children."""
        slots, failures, attend, play = self._slots, self.failures, self._attend, self._rules.play
        columns = [steps[field].tolist() for field in ("parent", "action", "child", "seed")]
        if self._prepares:
            self._prepare(columns[0], columns[1], set(columns[2]))
        for parent, action, child, seed in zip(*columns, strict=True):
            if action == STAY:
                continue
            before = slots[parent]
            if child in slots:
                self._vacate(child)
            slots[child] = slot = _Slot(root := before.root)
            self._families[root].add(child)
            if root in failures:
                continue
            attend(root)
            try:
                if action == REWIND:
                    self._rewind(before, slot)
                elif action < 0:
                    slots[child] = self._world(before, slot, action, seed)
                else:
                    slot.state = play(before.state, before.actions[before.logits.index(action)])
                    self._settle(slot, seed)
            except Exception as error:
                slot.refused = isinstance(error, StepRefusedError) and action >= 0 and keyed
                if not slot.refused:
                    self._fail(slot, error)
        return [slots[child] for child in columns[2]]

    def _prepare(self, parents: list[int], actions: list[int], written: set[int]) -> None:
        """Tell the rules each root's moves, but for those whose slots this call writes."""
        moves: dict[int, list[tuple[Any, Action]]] = collections.defaultdict(list)
        for parent, action in zip(parents, actions, strict=True):
            if action >= 0 and parent not in written and (slot := self._slots[parent]).actions:
                moves[slot.root].append((slot.state, slot.actions[slot.logits.index(action)]))
        for root in moves.keys() - self.failures.keys():
            self._attend(root)
            try:
                self._rules.prepare(moves[root])
            except Exception as error:
                self.failures[root] = checks.blame(self._rules, error)

    def _world(self, root: _Slot, slot: _Slot, action: int, seed: int) -> _Slot:
        """Return `slot` with a world of `root` in it, or a slot that has that world already.

        A search's simulations start from a few worlds again and again, and a seed decides each.
        """
        worlds = self._worlds[root.root]
        if action == REVEAL:
            slot.state = self._rules.reveal(root.state)
        elif seed in worlds:
            return worlds[seed]
        else:
            self._rng.seed(seed)
            slot.state = self._rules.determinize(root.state, self._rng)
        slot.owned = slot.state is not root.state
        self._settle(slot, seed)
        if action == DETERMINIZE and not self._releases and len(worlds) < KEPT_WORLDS:
            worlds[seed] = slot
        return slot

    def _rewind(self, later: _Slot, slot: _Slot) -> None:
        if (decision := self._rules.previous_decision(later.state)) is not None:
            slot.state, slot.taken = decision[0], operator.index(decision[1])
            slot.mover = checks.earlier_mover(self._rules, slot.state, slot.taken)
            slot.goes_on = True

    def _settle(self, slot: _Slot, seed: int) -> None:
        """Let chance move until a player must, or the game ends, and note which it is."""
        rules, state, draws = self._rules, slot.state, 0
        while (payoff := rules.payoff(state)) is None:
            if (mover := rules.mover(state)) in (0, 1):
                slot.mover, slot.goes_on = mover, True
                return
            checks.require_chance(rules, mover)
            if draws == 0:
                self._rng.seed(seed)
            if (draws := draws + 1) > MAX_MOVES:
                raise ValueError(f"chance moved {MAX_MOVES} times in a row")
            [outcome] = self._rng.choices(*checks.outcomes(rules, state))
            before = state
            slot.state = state = rules.play(before, outcome)
            rules.release(before)
        slot.payoff = checks.unit("payoff", payoff)

    def _list_actions(self, slots: Sequence[_Slot]) -> None:
        rules, attend, last = self._rules, self._attend, None
        logits: _Logits = b""
        for slot in slots:
            if slot.goes_on and not slot.actions:
                attend(slot.root)
                try:
                    slot.actions = actions = tuple(checks.some_actions(rules, slot.state))
                    if actions is not last:  # Rules may give many states one tuple.
                        logits, last = self._logits(actions), actions
                    slot.logits = logits
                except Exception as error:
                    self._fail(slot, error)

    def _logits(self, actions: Sequence[Action]) -> _Logits:
        try:
            return self._pack_logits(map(_logit_of, actions))
        except (OverflowError, TypeError, ValueError):  # The slow way says what is wrong.
            return self._pack_logits(checks.by_logit(self._rules, actions))

    def _add_progress(self, slots: Sequence[_Slot]) -> None:
        for slot in slots:
            if slot.goes_on and slot.progress is _NO_PROGRESS:
                self._attend(slot.root)
                try:
                    progress = checks.progress(self._rules, slot.state)
                    slot.progress = -progress if slot.mover else progress
                except Exception as error:
                    self._fail(slot, error)

    def _add_keys(self, slots: Sequence[_Slot]) -> None:
        for slot in slots:
            if slot.goes_on and not slot.labels:
                self._attend(slot.root)
                try:
                    if self._has_keys:
                        slot.key = _word(self._rules.information_set(slot.state))
                    else:  # This is the default key, and spares a leaf a second `encode`.
                        slot.inputs = self._encoded(slot.state)
                        slot.key = _word(slot.inputs)
                    slot.labels = b"".join(
                        [
                            _label(a.name if a.key is None else a.key, a.category)
                            for a in slot.actions
                        ]
                    )
                except Exception as error:
                    self._fail(slot, error)

    def _write_actions(self, slots: Sequence[_Slot], out: Views) -> bool:
        """Write the logits of all the slots' actions, or return false if some are not valid."""
        lists = [slot.logits for slot in slots]
        logits = np.frombuffer(b"".join(lists), self._logit_dtype)
        counts = np.fromiter(map(len, lists), INT, len(lists))
        if not checks.are_valid_logits(self._rules, logits, counts):
            return False
        out.rows["first_action"], out.rows["action_count"] = counts.cumsum() - counts, counts
        out.actions[: len(logits)] = logits
        return True

    def _check_logits(self, slot: _Slot) -> None:
        try:
            if slot.actions:
                checks.by_logit(self._rules, slot.actions)
        except Exception as error:
            self._fail(slot, error)

    def _encoded(self, state: Any) -> bytes:
        data, shapes = b"", []
        for values in self._rules.encode(state):
            tensor = np.asarray(values, FLOAT)
            data += tensor.tobytes()
            shapes.append(tensor.shape)
        if shapes != self._shapes:
            raise ValueError(f"encode gave the shapes {shapes}, not {self._shapes}")
        return data

    def _vacate(self, number: int) -> None:
        if old := self._slots.pop(number, None):
            self._families[old.root].discard(number)
            if self._releases:
                self._drop(old)

    def _drop(self, slot: _Slot) -> None:
        if slot.owned and slot.state is not _NO_STATE:
            self._attend(slot.root)
            try:
                self._rules.release(slot.state)
            except Exception:  # the search that had the state may be over, so no one is told
                _log.exception("the game %s failed to release a state", self._rules.name)

    def _fail(self, slot: _Slot, error: Exception) -> None:
        slot.goes_on, slot.actions, slot.logits, slot.labels = False, (), b"", b""
        self.failures.setdefault(slot.root, checks.blame(self._rules, error))


def _as_words(logits: Iterable[int]) -> _Logits:
    return array.array("I", list(logits))


def _word(key: Key) -> int:
    """Hash `key` to 64 bits. Unlike `hash`, this gives the same in every process."""
    data = key if isinstance(key, bytes) else repr(key).encode()
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


@functools.lru_cache(maxsize=1 << 16, typed=True)
def _label(key: Key, category: int) -> bytes:
    return np.array((_word(key), category), LABEL).tobytes()
