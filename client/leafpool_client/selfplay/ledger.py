"""Which call is to play each seed. The fleet holds its lock while it uses this."""

import collections
import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

SEEDS_PER_LIST = 1024


@dataclass(eq=False)
class Call:
    server: str
    wanted: set[int]  # These are its seeds whose games have come from no server yet.


class Ledger:
    """A seed without a game is either in a list that waits for a call, or wanted by open calls.

    It is wanted by several once a failing server's seeds have been given to another. The first
    game to come then counts, so a server that was only slow loses none of its work.
    """

    def __init__(self, seeds: Sequence[int], parallel_games: int, streams: int) -> None:
        self._streams = streams
        self._size = min(max(SEEDS_PER_LIST, parallel_games), math.ceil(len(seeds) / streams)) or 1
        self._lists: collections.deque[Sequence[int]] = collections.deque()
        self._calls: set[Call] = set()
        self._add_lists(seeds)

    def open(self, server: str, lists: int, failing: Container[str]) -> Call | None:
        """Return a call for up to so many lists, or else for seeds that only the `failing` have.

        A call leaves the other streams their part of the lists.
        """
        if self._lists:
            count = min(lists, 1 + (len(self._lists) - 1) // self._streams)
            seeds = [seed for _ in range(count) for seed in self._lists.popleft()]
        else:
            doubted = {c for c in self._calls if c.server in failing and c.server != server}
            seeds = sorted(_wanted_only_by(doubted, self._calls - doubted))[: self._size]
        if not seeds:
            return None
        self._calls.add(call := Call(server, set(seeds)))
        return call

    def receive(self, call: Call, seeds: Iterable[int]) -> set[int]:
        """Return those of the seeds whose games are the first to come, and want them no more."""
        first = call.wanted.intersection(seeds)
        for each in self._calls:
            each.wanted -= first
        return first

    def close(self, call: Call) -> None:
        """Put the seeds that no other call wants back into the lists."""
        self._calls.remove(call)
        self._add_lists(sorted(_wanted_only_by([call], self._calls)))

    def calls_of(self, server: str) -> list[Call]:
        return [call for call in self._calls if call.server == server]

    def _add_lists(self, seeds: Sequence[int]) -> None:
        self._lists += (seeds[at : at + self._size] for at in range(0, len(seeds), self._size))


def _wanted_only_by(calls: Iterable[Call], others: Iterable[Call]) -> set[int]:
    seeds = {seed for call in calls for seed in call.wanted}
    for other in others:
        seeds = seeds - other.wanted  # Unlike `-=`, this takes no time when there are few.
    return seeds
