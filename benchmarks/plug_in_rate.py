"""A process that times a game's searches, so that another commit's packages can run it too.

Its first line of input is JSON: the game's name, and batches of positions as lists of moves. Each
later line is a number of seconds, which it answers with the simulations per CPU second.
"""

import itertools
import json
import sys
import time

import psutil

from leafpool_search import Searcher, load_game, uniform


def cpu_seconds() -> float:
    """Count this process and the game's workers."""
    workers = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(worker.cpu_times()[:2]) for worker in workers)


def main() -> None:
    name, batches = json.loads(input())
    game = load_game(name)
    searcher = Searcher(game, uniform)
    positions = itertools.cycle([[game.position(moves=m) for m in batch] for batch in batches])

    def search() -> int:
        results = searcher.search(batch := next(positions), seeds=range(len(batch)))
        return sum(result.stats.simulations for result in results)

    search()
    for line in sys.stdin:
        done, before, start = 0, cpu_seconds(), time.perf_counter()
        while time.perf_counter() - start < float(line):
            done += search()
        print(done / (cpu_seconds() - before), flush=True)


if __name__ == "__main__":
    main()
