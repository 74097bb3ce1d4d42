"""CABT's simulations per CPU second of a server with its workers and engines.

It needs LEAFPOOL_CABT_LIBRARY. With --baseline, another Leafpool searches the same positions.
"""

import contextlib
import dataclasses
import functools
import os
import random
from collections.abc import Iterator, Sequence
from typing import Any

import psutil

from benchmarks.measure import Options, Row, race
from benchmarks.server import run_from, served
from leafpool_client import Client, ServiceError, search_request
from leafpool_search.games import CABT_LIBRARY
from leafpool_search.games.cabt.battle import Battle, random_deck, random_selection, start_of
from leafpool_search.games.cabt.library import open_library
from leafpool_search.games.cabt.observation import PLAYING

POSITIONS, MAX_DECISIONS, MIN_SECONDS = 128, 60, 2
# Each row has the searches in a call, the leaves' progress, and settings for both servers.
ROWS: dict[str, tuple[int, str | None, dict[str, Any]]] = {
    "defaults": (32, None, {}),
    "defaults, one at a time": (1, None, {}),
    "prize progress": (32, "prizes", {}),
    "prize progress, worlds reused": (32, "prizes", {"reuse_root_states": True}),
    "prize progress, worlds not reused": (32, "prizes", {"reuse_root_states": False}),
}


def run(options: Options) -> Iterator[Row]:
    if not (path := os.environ.get(CABT_LIBRARY)):
        return
    rng = random.Random(options.seed)
    battles = [_mid_game(open_library(path), rng) for _ in range(POSITIONS)]
    trees = [{}, run_from(options.baseline)] if options.baseline else [{}]
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(served("--game", "cabt", **tree)) for tree in trees]
        clients = [stack.enter_context(Client(server.address)) for server in servers]
        # One server works at a time, so the CPU time of both is that one's.
        clock = functools.partial(_cpu_seconds, [server.pid for server in servers])
        options = dataclasses.replace(
            options, clock=clock, seconds=max(options.seconds, MIN_SECONDS)
        )
        for name, (batch, progress, settings) in ROWS.items():
            starts = [start_of(b.observation, b.decks, progress=progress) for b in battles]
            requests = [search_request("cabt", start, **settings) for start in starts]
            # A task has several calls, since reading the clock takes a while.
            calls = [requests[first : first + batch] for first in range(0, POSITIONS, batch)]
            ours, *theirs = (
                [functools.partial(_search, client, calls[part::4]) for part in range(4)]
                for client in clients
            )
            peers = dict(zip(["baseline"], theirs, strict=False))
            yield race(f"cabt, {name}", "simulations/CPU s", ours, peers, options)


def _mid_game(library: Any, rng: random.Random) -> Battle:
    """Return a closed battle between random decks, stopped at a random decision."""
    while True:
        battle = Battle(library, [random_deck(library, rng) for _ in range(2)])
        for _ in range(rng.randrange(MAX_DECISIONS)):
            if battle.observation["current"]["result"] == PLAYING:
                battle.select(random_selection(battle.observation, rng))
        battle.close()
        if battle.observation["current"]["result"] == PLAYING:
            return battle


def _search(client: Client, calls: Sequence[Sequence[Any]]) -> int:
    replies = [reply for requests in calls for reply in client.search_batch(requests)]
    return sum(r.stats.simulations for r in replies if not isinstance(r, ServiceError))


def _cpu_seconds(pids: Sequence[int]) -> float:
    """Return the time of these processes and their descendants, with those that have ended."""
    total = 0.0
    for root in map(psutil.Process, pids):
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total
