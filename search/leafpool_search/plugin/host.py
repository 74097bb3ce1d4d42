"""The program of a worker process. Only plain values and Leafpool's own errors leave it."""

import contextlib
import gc
import logging
import os
import pickle
import pkgutil
import resource
import signal
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

from leafpool_search.compiled import Bytes, Ints, Records
from leafpool_search.errors import GameError, InvalidInputError, LeafpoolError
from leafpool_search.plugin.game import PluginGame
from leafpool_search.plugin.meter import StateMeter, data_bytes
from leafpool_search.plugin.process import OUT_OF_MEMORY, RulesSpec, WorkerLimits, open_mark
from leafpool_search.plugin.replay import RecentStates, Script, replay
from leafpool_search.plugin.rules import Rules
from leafpool_search.plugin.states import PluginStates
from leafpool_search.plugin.summary import Summary, Traits, summarize, traits_of

START_SECONDS = 60  # at least, for the plug-in's imports and its constructor
OBJECTS_PER_COLLECTION = 50_000  # searches hold many states, which each collection would walk

_log = logging.getLogger(__name__)


class Store:
    """A wrapper of `PluginStates` that trims each answer to its used part before it is sent."""

    def __init__(self, states: PluginStates) -> None:
        self.states = states

    def load(self, roots: Ints, scripts: Sequence[Script]) -> None:
        self.states.load_scripts(roots, scripts)

    def release(self, roots: Sequence[int]) -> None:
        self.states.release(roots)

    def compact(self, dropped: Ints, sources: Ints, targets: Ints, parents: Ints) -> None:
        self.states.compact(dropped, sources, targets, parents)

    def step(self, steps: Records) -> tuple[Records, Ints]:
        rows, actions = self.states.step(steps)
        return rows, actions[: rows["action_count"].sum()]

    def explore(self, steps: Records) -> tuple[Records, Records]:
        rows, options = self.states.explore(steps)
        return rows, options[: rows["option_count"].sum()]

    def encode(self, slots: Ints) -> Bytes:
        return self.states.encode(slots)

    def action_names(self, slots: Ints, actions: Ints) -> list[str]:
        return self.states.action_names(slots, actions)


class Host:
    """The worker's side of the connection.

    It times itself with SIGALRM, which ends it even in native code or with its server gone.
    """

    def __init__(self, mark: memoryview) -> None:
        self._mark = mark
        self._seconds: float = START_SECONDS
        self._stores: dict[int, Store] = {}

    def answer(self, method: str, *arguments: Any) -> Any:
        signal.setitimer(signal.ITIMER_REAL, self._seconds)
        try:
            return getattr(self, method)(*arguments)
        except LeafpoolError as error:
            return _portable(error)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def make_rules(self, spec: RulesSpec, limits: WorkerLimits) -> None:
        signal.setitimer(signal.ITIMER_REAL, max(START_SECONDS, limits.seconds))
        self._seconds = limits.seconds
        _limit_resources(limits.memory_mb << 20)
        try:
            rules = pkgutil.resolve_name(spec.target)(*spec.arguments)
            if not isinstance(rules, Rules):
                raise TypeError("it is not a subclass of leafpool_search.plugin.Rules")
            self._game = PluginGame(rules)
        except LeafpoolError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise GameError(f"cannot load {spec.target}: {cause}") from error
        self._replay = RecentStates() if type(rules).release is Rules.release else replay
        self._meter = StateMeter()
        gc.freeze()
        gc.set_threshold(OBJECTS_PER_COLLECTION)

    def traits(self) -> tuple[Traits, int]:
        """Return the game's traits, and the memory that its rules take with no state."""
        return traits_of(self._game.rules), data_bytes()

    def summarize(self, script: Script) -> Summary:
        return summarize(self._game.rules, script, self._replay)

    def use_store(
        self, number: int, method: str, *arguments: Any
    ) -> tuple[Any, dict[int, Any], int]:
        """Return the answer, the failures that are new, and the bytes that a state takes."""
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
        return answer, failures, self._meter.state_bytes(count)

    def drop_store(self, number: int) -> None:
        if store := self._stores.pop(number, None):
            store.release(store.states.roots)

    def _attend(self, root: int) -> None:
        self._mark[0] = root
        signal.setitimer(signal.ITIMER_REAL, self._seconds)


def _portable(error: LeafpoolError) -> LeafpoolError:
    """Return `error` as a class that the server can unpickle.

    After a `MemoryError` exit instead, since only a new process is sound.
    """
    if isinstance(error.__cause__, MemoryError):
        os._exit(OUT_OF_MEMORY)
    if isinstance(error, InvalidInputError):
        return InvalidInputError(str(error))
    _log.error("%s", error, exc_info=error.__cause__)
    return GameError(str(error))


def _limit_resources(memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # requests that crash must not fill the disk
    if sys.platform == "linux":
        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        limit = memory_bytes if most == resource.RLIM_INFINITY else min(memory_bytes, most)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, most))


def main() -> None:
    connection_descriptor, mark_descriptor = map(int, sys.argv[1:])
    os.set_inheritable(connection_descriptor, False)
    connection, host = Connection(connection_descriptor), Host(open_mark(mark_descriptor))
    try:
        with contextlib.suppress(EOFError, ConnectionError):  # the server has gone
            while True:
                answer = host.answer(*pickle.loads(connection.recv_bytes()))
                connection.send_bytes(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
