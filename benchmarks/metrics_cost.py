"""What the metrics cost, as a share of the server's CPU time: `python -m benchmarks.metrics_cost`.

The difference between two servers would drown in noise. So the calls that a load makes to the
metrics are recorded, and then timed alone. The networks cost nothing, which is the worst case.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from prometheus_client import generate_latest

from leafpool_client import Client, search_request
from leafpool_server.engine import Memory
from leafpool_server.metrics import CallMetrics, EngineMetrics, Metrics
from leafpool_server.rpc import SERVICE
from leafpool_server.server import embedded
from leafpool_server.settings import Settings

GAMES = ("connect_four", "leduc_poker", "shogi")
ROUNDS, CALLS = 5, 30


@contextlib.contextmanager
def recording() -> Iterator[list[Callable[[], None]]]:
    calls: list[Callable[[], None]] = []

    def recorder(method: Callable[..., None]) -> Callable[..., None]:
        return lambda *arguments: calls.append(functools.partial(method, *arguments))

    with contextlib.ExitStack() as patches:
        for kind in (CallMetrics, EngineMetrics):
            for name, method in list(vars(kind).items()):
                if not name.startswith("_") and name != "count_results":
                    patches.enter_context(mock.patch.object(kind, name, recorder(method)))
        yield calls


def least_time(work: Callable[[], Any], clock: Callable[[], float]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = clock()
        work()
        times.append(clock() - started)
    return min(times)


def share(send: Callable[[], object]) -> float:
    def load() -> None:
        for _ in range(CALLS):
            send()

    # The client is this thread, and the server is all the others.
    serving = least_time(load, lambda: time.process_time() - time.thread_time())
    with recording() as calls:
        load()
    return least_time(lambda: [call() for call in calls], time.thread_time) / serving


def main() -> None:
    uniform = dict.fromkeys(GAMES, "uniform")
    settings = Settings(games=GAMES, models=uniform, cache_mb=0, metrics_port=None)
    with embedded(settings) as address, Client(address) as client:
        for game in GAMES:
            request = search_request(game, moves="Kh ?" if game == "leduc_poker" else "")
            alone = share(functools.partial(client.search, request))
            batched = share(functools.partial(client.search_batch, [request] * 256))
            print(f"{game}: {alone:.1%} of lone searches, {batched:.1%} of batches of 256")
    metrics = Metrics(Memory(1, 1), SERVICE.methods_by_name)
    for game in GAMES:
        metrics.for_engine(game, "default")
    scrape = least_time(lambda: generate_latest(metrics.registry), time.thread_time)
    print(f"a scrape: {1000 * scrape:.1f} ms")


if __name__ == "__main__":
    main()
