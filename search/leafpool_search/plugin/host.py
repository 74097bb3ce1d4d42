"""The program of a worker process. Only plain values and Leafpool's own errors leave it."""

import contextlib
import faulthandler
import gc
import logging
import os
import pickle
import pkgutil
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np
import psutil

from leafpool_search.compiled import Ints
from leafpool_search.compiled_game import CompiledRules
from leafpool_search.core.views import STEP
from leafpool_search.errors import GameError, InvalidInputError, LeafpoolError
from leafpool_search.plugin import checks, status
from leafpool_search.plugin.audit import registration
from leafpool_search.plugin.audit.faults import load_failure
from leafpool_search.plugin.audit.replayable import is_replayable
from leafpool_search.plugin.child import read_message, write_message
from leafpool_search.plugin.game import PluginGame
from leafpool_search.plugin.live_store import (
    Answer,
    Command,
    LiveStore,
    LostGameError,
    NewGame,
    Observed,
)
from leafpool_search.plugin.meter import Measure, StateMeter, resident_bytes
from leafpool_search.plugin.packing import PackedRows, logit_dtype
from leafpool_search.plugin.process import OUT_OF_MEMORY, RulesSpec, WorkerLimits
from leafpool_search.plugin.replay import RecentStates, Script, replay
from leafpool_search.plugin.rules import Rules
from leafpool_search.plugin.states import PluginStates
from leafpool_search.plugin.status import DEADLINE, ROOT
from leafpool_search.plugin.summary import Summary, Traits, summarize, traits_of

START_SECONDS = 60  # at least, for the plug-in's imports and its constructor
GRACE_SECONDS = 1  # The server has this long to end an overdue worker, and to name the cause.
MAX_SECONDS = 1e6  # A longer limit would overflow a timer.
STDIN, STDOUT, STDERR = range(3)
OBJECTS_PER_COLLECTION = 250_000  # searches hold many states, which each collection would walk

_log = logging.getLogger(__name__)


class Store:
    """A wrapper of `PluginStates` that trims each answer to its used part before it is sent.

    Records travel as bytes, since their types take longer to pickle than a small batch to step.
    """

    def __init__(self, states: PluginStates) -> None:
        self.states = states

    def load(self, roots: Ints, scripts: Sequence[tuple[str, tuple[str, ...]]]) -> None:
        self.states.load_scripts(roots, list(map(Script._make, scripts)))

    def release(self, roots: Sequence[int]) -> None:
        self.states.release(roots)

    def compact(self, dropped: Ints, sources: Ints, targets: Ints, parents: Ints) -> None:
        self.states.compact(dropped, sources, targets, parents)

    def step(self, data: bytes, keyed: bool) -> tuple[bytes, bytes, bytes, PackedRows | None]:
        """Return the views, and unless they are keyed, the inputs of the games that go on."""
        rows, actions, labels = self.states.step(steps := np.frombuffer(data, STEP), keyed)
        count = rows["first_action"][-1] + rows["action_count"][-1]
        logits = actions[:count].astype(logit_dtype(self.states.game))
        inputs = None if keyed else self.encode(steps["child"][rows["action_count"] > 0])
        return rows.tobytes(), logits.tobytes(), labels[: count * keyed].tobytes(), inputs

    def encode(self, slots: Ints) -> PackedRows:
        return PackedRows.of(self.states.encode(slots))

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        return self.states.action_names(slots, actions)


class Host:
    """The worker's side of the connection.

    It publishes each step's deadline, and the server kills it when that has passed.
    """

    def __init__(self, shared: memoryview) -> None:
        self._status = shared
        self._nanoseconds = START_SECONDS * 10**9  # for one step
        self._stores: dict[int, Store] = {}
        self._nowhere = os.open(os.devnull, os.O_WRONLY)

    def answer(self, method: str, *arguments: Any) -> Any:
        self._attend(status.NO_ROOT)
        try:
            return getattr(self, method)(*arguments)
        except LeafpoolError as error:
            return _portable(error)
        finally:
            self._status[DEADLINE] = status.NO_DEADLINE

    def make_rules(self, spec: RulesSpec, limits: WorkerLimits) -> None:
        nanoseconds = int(min(limits.seconds, MAX_SECONDS) * 1e9)
        self._nanoseconds = max(self._nanoseconds, nanoseconds)
        self._attend(status.NO_ROOT)
        self._postpone_exit()
        try:
            target = pkgutil.resolve_name(spec.target)
            self._compiled = target if isinstance(target, CompiledRules) else None
            if self._compiled:
                return
            if not isinstance(rules := target(*spec.arguments), Rules):
                raise TypeError("it is not a subclass of leafpool_search.plugin.Rules")
            self._game = PluginGame(rules, check=False)
        except (LeafpoolError, MemoryError):
            raise
        except Exception as error:
            raise load_failure(spec.target, error) from None
        self._nanoseconds = nanoseconds
        self._postpone_exit()
        threading.Thread(target=self._exit_when_overdue, daemon=True).start()
        self._replay = replay if checks.overrides(rules, "release") else RecentStates()
        self._meter, self._live = StateMeter(), LiveStore(rules, self._attend)
        gc.freeze()
        gc.set_threshold(OBJECTS_PER_COLLECTION)

    def traits(self) -> tuple[Traits | None, int]:
        """Return the game's traits, unless it is compiled, and the memory that its rules take."""
        return None if self._compiled else traits_of(self._game.rules), resident_bytes()

    def check_rules(self) -> None:
        registration.check_rules(self._compiled or self._game.rules)

    def is_live(self) -> bool:
        return not (self._compiled or is_replayable(self._game.rules))

    def summarize(self, script: Script, afresh: bool) -> Summary:
        return summarize(self._game.rules, script, replay if afresh else self._replay)

    def first_observation(self, new: NewGame) -> Observed:
        return self._game.first_observation(new)

    def advance_live(self, commands: Mapping[int, Command]) -> dict[int, Answer]:
        answers = self._live.advance(commands)
        for number, answer in answers.items():
            if isinstance(answer, LeafpoolError):
                self._attend(number)
                answers[number] = _portable(answer)
        return answers

    def end_live(self, numbers: Sequence[int]) -> None:
        self._live.end(numbers)

    def use_store(
        self, number: int, method: str, *arguments: Any
    ) -> tuple[Any, dict[int, Any], Measure]:
        """Return the answer, the failures that are new, and the size of a state."""
        if number not in self._stores:
            states = PluginStates(self._game, self._game.rules, self._attend, self._replay)
            self._stores[number] = Store(states)
        store = self._stores[number]
        known = set(store.states.failures)
        answer = getattr(store, method)(*arguments)
        failures = {}
        for root, error in store.states.failures.items():
            if root not in known:
                self._attend(root)
                failures[root] = _portable(error)
        count = sum(each.states.state_count for each in self._stores.values())
        return answer, failures, self._meter.measure(count)

    def drop_store(self, number: int) -> None:
        if store := self._stores.pop(number, None):
            store.release(store.states.roots)

    def _exit_when_overdue(self) -> None:
        """End a worker that is stuck although its server has gone. This runs on a thread."""
        while not status.is_overdue(self._status, GRACE_SECONDS):
            self._postpone_exit()
            time.sleep(GRACE_SECONDS)
        os._exit(1)

    def _postpone_exit(self) -> None:
        """Restart faulthandler's timer, which runs even while native code keeps the GIL.

        Its traceback is dropped, since a full stderr would hold up the exit.
        """
        seconds = self._nanoseconds / 1e9 + 2 * GRACE_SECONDS
        faulthandler.dump_traceback_later(seconds, exit=True, file=self._nowhere)

    def _attend(self, root: int) -> None:
        shared = self._status
        shared[ROOT], shared[DEADLINE] = root, time.monotonic_ns() + self._nanoseconds


def _portable(error: LeafpoolError) -> LeafpoolError:
    """Return `error` as a class that the server can unpickle.

    After a `MemoryError` exit instead, since only a new process is sound.
    """
    if isinstance(error.__cause__, MemoryError):
        os._exit(OUT_OF_MEMORY)
    if type(error) is LostGameError:
        return error
    if isinstance(error, InvalidInputError):
        return InvalidInputError(str(error))
    if error.__cause__:  # Log the traceback here, since it is not sent to the server.
        _log.error("%s", error, exc_info=error.__cause__)
    return GameError(str(error))


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the server's pipes out of the plug-in's reach, which then prints to stderr."""
    requests, replies = os.fdopen(os.dup(STDIN), "rb"), os.fdopen(os.dup(STDOUT), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), STDIN)
    os.dup2(STDERR, STDOUT)
    sys.stdout = sys.stderr  # It is not buffered, so a crash loses no line.
    return requests, replies


def main() -> None:
    requests, replies = _take_pipes()
    shared = status.open_status(sys.argv[1])
    status.remove_status_file(sys.argv[1])
    shared[status.PID] = os.getpid()
    if sys.platform == "linux":  # Requests that crash must not fill the disk with core dumps.
        psutil.Process().rlimit(psutil.RLIMIT_CORE, (0, 0))
    host = Host(shared)
    try:
        with contextlib.suppress(EOFError, OSError):  # the server has gone
            while True:
                answer = host.answer(*pickle.loads(read_message(requests)))
                write_message(replies, pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
    os._exit(0)  # A thread of the plug-in must not keep it alive.
