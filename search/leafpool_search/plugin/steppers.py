"""The workers that step a game's searches, and which of them gets a new search.

A search stays in one worker, and its steps depend only on its own seeds, so no result depends on
where it runs.
"""

import collections
import contextlib
import itertools
import math
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from leafpool_search.errors import GameError
from leafpool_search.plugin.meter import NOT_MEASURED
from leafpool_search.plugin.process import RulesSpec, Worker, WorkerLimits

MIN_ROOTS = 4  # A worker gets this many searches before another does, which costs a round trip.


class Stepper(Worker):
    """A worker that keeps a numbered store for each `WorkerStates` that uses it."""

    def __init__(self, spec: RulesSpec, limits: WorkerLimits) -> None:
        super().__init__(spec, limits)
        self.measure = NOT_MEASURED  # The worker measures its states as it runs.
        self.thread = ThreadPoolExecutor(1, "stepper")  # It waits while the caller serves another.
        self._numbers = itertools.count()
        self._unowned: collections.deque[int] = collections.deque()

    def new_store(self, owner: object) -> int:
        # The collector may run in the middle of a call, so it only leaves a note.
        weakref.finalize(owner, self._unowned.append, number := next(self._numbers))
        return number

    def tidy(self) -> None:
        while self._unowned:
            with contextlib.suppress(GameError):  # a worker that dies of this holds nothing either
                self.call("drop_store", self._unowned.popleft())


class Tenant:
    """How many roots one `WorkerStates` has in each worker, and the thread that searches them."""

    def __init__(self, workers: int) -> None:
        self.roots, self.thread = [0] * workers, threading.get_ident()


class Steppers:
    """Threads that search at the same time divide the workers, so that none waits for another.

    Only the first worker starts at once. Each other starts when it gets its first search.
    """

    def __init__(self, spec: RulesSpec, limits: WorkerLimits) -> None:
        self.all = [Stepper(spec, limits) for _ in range(limits.worker_count())]
        self._tenants: weakref.WeakSet[Tenant] = weakref.WeakSet()
        self._lock = threading.Lock()
        self.all[0].start()

    @property
    def state_bytes(self) -> int:
        """The size of a state, from the worker that has measured the most of them."""
        return max([stepper.measure for stepper in self.all]).state_bytes

    def new_tenant(self) -> Tenant:
        with self._lock:
            self._tenants.add(tenant := Tenant(len(self.all)))
        return tenant

    def place(self, tenant: Tenant, preferred: Sequence[int]) -> list[int]:
        """Return a worker for each new root, and count it. A root has its `preferred` if it fits.

        The caller takes a root off `tenant.roots` when it is released.
        """
        with self._lock:
            tenant.thread, roots = threading.get_ident(), tenant.roots
            workers = self._share_of(tenant)
            total = len(preferred) + sum([roots[worker] for worker in workers])
            capacity = max(MIN_ROOTS, math.ceil(total / len(workers)))
            workers, places = workers[: math.ceil(total / capacity)], list(preferred)
            homeless = []
            for index, worker in enumerate(preferred):
                if worker in workers and roots[worker] < capacity:
                    roots[worker] += 1
                else:
                    homeless.append(index)
            for index in homeless:
                places[index] = worker = min(workers, key=roots.__getitem__)
                roots[worker] += 1
            return places

    def close(self) -> None:
        for stepper in self.all:
            stepper.close()

    def _share_of(self, tenant: Tenant) -> list[int]:
        """Return the workers that the tenant's thread should use: those that others use least."""
        others = [
            each for each in self._tenants if each.thread != tenant.thread and any(each.roots)
        ]
        threads = 1 + len({each.thread for each in others})

        def crowding(worker: int) -> tuple[int, int]:
            return sum([each.roots[worker] for each in others]), -tenant.roots[worker]

        return sorted(range(len(self.all)), key=crowding)[: max(1, len(self.all) // threads)]
