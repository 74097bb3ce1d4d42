"""Many clients and a self-play fleet on two servers, through restarts, hung models and swaps.

The first server's first process lives through most of the time, while the other server is
restarted and hung. Memory and speed are judged on that process. Then both take their turns.
"""

import argparse
import asyncio
import collections
import itertools
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from robustness import speed_probe
from robustness.soak_parts import Fleet, Replica, Versions
from robustness.traffic import ABANDONED, CUT, Visitor, balanced_channel, miscounts

STRETCH = 0.8  # The process that is measured lives for this share of the time.
WARM_UP = 0.25  # This share of its life is not judged.
QUIET_SECONDS = 2  # Before a probe, the calls under way get this long to end.
MIN_WINDOWS = 4  # One is for the warm-up, and one for each third after it.
MAX_MEMORY_CHANGE = 0.05
MAX_SLOWDOWN = 0.1
# A restarted server is left this long for its clients to come back, before the other one stops.
SETTLE_SECONDS = 2


class Plan(NamedTuple):
    minutes: float = 60
    clients: int = 200
    calls_per_second: float = 30
    swap_seconds: float = 10
    outage_seconds: float = 90  # One begins this often.
    batch_seconds: float = 10
    run_games: int = 2000  # Each run of the fleet has this many.
    windows: int = 48  # Memory and speed are measured at the end of each.


class Window(NamedTuple):
    resident_mb: float
    instructions: float  # The server runs this many for one search.


class Soak:
    """`run` fails if a call was not answered exactly once, or a game was lost or doubled."""

    def __init__(self, plan, folder):
        self._plan, self._folder, self.versions = plan, folder, Versions(folder / "models")
        self.answers, self.outages, self.windows = collections.Counter(), collections.Counter(), []
        self._changes = 0  # An outage adds one as it begins, and one as it ends.
        self._may_call, self._calls = asyncio.Event(), set()
        self._may_call.set()

    def run(self):
        settings = self.versions.folder, self._plan.batch_seconds
        with (
            Replica(self._folder / "first", *settings) as first,
            Replica(self._folder / "second", *settings) as second,
        ):
            self._replicas = first, second
            for replica in self._replicas:
                replica.await_serving()
            self._addresses = [first.address, second.address]
            self.fleet = Fleet(self._folder, self._addresses, self._plan.run_games)
            self._began = time.monotonic()
            asyncio.run(self._run())
            self.seconds = time.monotonic() - self._began
            self.versions.publish()  # which ends the kept trees
            for replica in self._replicas:
                replica.await_idle()
                replica.stop()
            self.counted = first.counted() + second.counted()
        probes = collections.Counter({("Search", "OK"): speed_probe.SAMPLES * len(self.windows)})
        assert (wrong := miscounts(self.answers + probes, self.counted)) == [], wrong
        assert not [key for key in self.counted if key[1] == "INTERNAL"], self.counted

    async def _run(self):
        done, (first, second) = asyncio.Event(), self._replicas
        try:
            async with asyncio.TaskGroup() as tasks:
                for seed in range(self._plan.clients):
                    tasks.create_task(self._visit(seed, done))
                tasks.create_task(self._swap(done))
                playing = tasks.create_task(asyncio.to_thread(self.fleet.play))
                measuring = tasks.create_task(self._measure(first))
                await self._disrupt([("hang", [second]), ("restart", [second])], until=STRETCH)
                await measuring
                roll = ("restart", [first, second])
                await self._disrupt([roll, ("hang", [first]), roll, ("hang", [second])], until=1)
                self.fleet.last_run.set()
                await playing
                done.set()
        finally:
            self.fleet.abandoned.set()

    async def _visit(self, seed, done):
        dice, rate = random.Random(-seed), self._plan.calls_per_second / self._plan.clients
        async with balanced_channel(self._addresses) as channel:
            visitor = Visitor(channel, seed, self.answers, lambda: self._changes)
            while not await _ends_within(done, dice.expovariate(rate)):
                await self._may_call.wait()
                self._calls.add(call := asyncio.create_task(visitor.act()))
                await call
                self._calls.remove(call)

    async def _swap(self, done):
        while not await _ends_within(done, self._plan.swap_seconds):
            await self._may_call.wait()
            await asyncio.to_thread(self.versions.publish)

    async def _disrupt(self, rounds, until):
        """Go through the rounds of outages again and again, but make at least the first."""
        for kind, replicas in itertools.cycle(rounds):
            due = min(time.monotonic() + self._plan.outage_seconds, self._time_at(until))
            for replica in replicas:
                await self._outage(replica, kind)
            await asyncio.sleep(due - time.monotonic())
            if max(due, time.monotonic()) >= self._time_at(until):
                return

    async def _outage(self, replica, kind):
        await asyncio.sleep(SETTLE_SECONDS)
        self._say(f"{kind} of the {replica.folder.name} server")
        self._changes += 1
        await asyncio.to_thread(replica.hang if kind == "hang" else replica.stop)
        await asyncio.to_thread(replica.start_again)
        self._changes += 1
        self.outages[kind] += 1

    async def _measure(self, replica):
        process, windows = psutil.Process(replica.server.process.pid), self._plan.windows
        for number in range(1, windows + 1):
            await asyncio.sleep(self._time_at(STRETCH * number / windows) - time.monotonic())
            self._may_call.clear()
            if self._calls:
                await asyncio.wait(self._calls, timeout=QUIET_SECONDS)
            cost = await asyncio.to_thread(speed_probe.probe, replica.folder, replica.address)
            self.windows.append(Window(process.memory_info().rss / 2**20, cost))
            self._may_call.set()
            self._say(f"{self.windows[-1].resident_mb:.1f} MB, {cost:,.0f} instructions a search")

    def _time_at(self, share):
        return self._began + 60 * self._plan.minutes * share

    def _say(self, news):
        minutes = (time.monotonic() - self._began) / 60
        counts = f"{self.answers.total():7,} calls {self.fleet.games:7,} games"
        print(f"{minutes:5.1f} min {counts}  {news}", flush=True)


async def _ends_within(done, seconds):
    waiting = asyncio.create_task(done.wait())
    await asyncio.wait([waiting], timeout=seconds)
    waiting.cancel()
    return done.is_set()


def verdict(windows):
    """The change in memory and in the cost of a call, from the first warm third to the last."""
    warm = windows[round(WARM_UP * len(windows)) :]
    first, last = warm[: len(warm) // 3], warm[-(len(warm) // 3) :]

    def medians(part):
        return map(statistics.median, zip(*part, strict=True))

    return tuple(new / old - 1 for old, new in zip(medians(first), medians(last), strict=True))


def _total(counts, outcome):
    return sum(n for (method, code), n in counts.items() if code == outcome and method != "fleet")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in Plan._field_defaults.items():
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, type=Plan.__annotations__[name], default=default)
    plan = Plan(**vars(parser.parse_args()))
    if plan.windows < MIN_WINDOWS:
        parser.error(f"--windows must be at least {MIN_WINDOWS}")
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(plan, Path(folder))
        soak.run()
    memory, cost = verdict(soak.windows)
    answers, fleet, used = soak.answers, soak.fleet, psutil.Process().cpu_times()
    print(
        f"{soak.seconds / 60:.1f} minutes, {plan.clients} clients, "
        f"{soak.outages['restart']} restarts, {soak.outages['hang']} hung models, "
        f"{soak.versions.latest} swaps, on {sum(used[:4]) / soak.seconds:.2f} cores\n"
        f"{answers.total():,} calls, each answered once: {_total(answers, ABANDONED):,} given up "
        f"by their clients, {_total(answers, CUT)} analyses cut by an outage, "
        f"{_total(soak.counted, 'UNAVAILABLE')} attempts ended with UNAVAILABLE\n"
        f"{fleet.games:,} games in {fleet.runs} runs, none lost or doubled: {fleet.stops} runs "
        f"stopped and resumed, {fleet.warnings} moves off a failing server\n"
        f"one process over {STRETCH * plan.minutes:g} minutes, after its warm-up: "
        f"memory {memory:+.1%} (to {soak.windows[-1].resident_mb:.0f} MB), "
        f"instructions a search {cost:+.1%} (to {soak.windows[-1].instructions:,.0f})"
    )
    raise SystemExit(abs(memory) > MAX_MEMORY_CHANGE or cost > MAX_SLOWDOWN)


if __name__ == "__main__":
    main()
