"""A network on a runtime, with threads that run the batches that are submitted."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from leafpool_search import Evaluations, Game, Leaves
from leafpool_server.models.base import Model
from leafpool_server.models.runtimes import Runtime
from leafpool_server.models.samples import blank_leaves

CPU_WARM_UP_ROWS = 16  # a full batch would be most of the time that a new version takes to load


class NetworkModel(Model):
    """Serves a runtime, which the constructor warms up. Any thread may call it."""

    def __init__(self, game: Game, runtime: Runtime, version: str, summary: str) -> None:
        self.version, self.max_batch = version, runtime.max_batch
        self.cost, self.warnings = runtime.cost, runtime.warnings
        self.description = f"{version}: {summary} in {runtime.summary}"
        self._runtime, self.concurrency = runtime, runtime.concurrency
        most = self.max_batch if runtime.on_gpu else min(self.max_batch, CPU_WARM_UP_ROWS)
        for rows in (1, most):
            runtime.run(blank_leaves(game, rows))
        self._threads = ThreadPoolExecutor(runtime.concurrency, f"model-{game.name}")

    def submit(self, parts: Sequence[Leaves]) -> Future[list[Evaluations]]:
        return self._threads.submit(lambda: list(map(self.evaluate, parts)))

    def evaluate(self, leaves: Leaves) -> Evaluations:
        """Run on the calling thread, since waking another takes as long as a small network."""
        return self._runtime.evaluate(leaves)

    def close(self) -> None:
        self._threads.shutdown()
        self._runtime.close()
