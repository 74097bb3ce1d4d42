"""`leafpool serve` with a model that only sleeps, for as long as a GPU would take."""

import math
import os
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from unittest import mock

import numpy as np

from leafpool_search import Evaluations, Leaves
from leafpool_server.cli import app
from leafpool_server.models import Model

RATE_VARIABLE = "SLEEPING_MODEL_RATE"  # positions a second, in full batches
A100_RATE = 40_000  # as dlshogi has published
BATCH = 256


class SleepingModel(Model):
    version = description = "sleeping"

    def __init__(self, *_game_and_path: object, max_batch: int | None, **_hardware: object) -> None:
        self.max_batch = max_batch or BATCH
        self._rate = float(os.environ.get(RATE_VARIABLE, A100_RATE))
        self._thread = ThreadPoolExecutor(1)
        self._free_at = 0.0
        self._noise = np.random.default_rng(0).uniform(-1, 1, 2**20).astype(np.float32)

    def submit(self, parts: Sequence[Leaves]) -> Future[list[Evaluations]]:
        passes = math.ceil(sum(map(len, parts)) / self.max_batch)  # none is quicker than a full one
        seconds = passes * self.max_batch / self._rate
        # As on a device, a queued batch starts the moment that the last one ends.
        self._free_at = max(self._free_at, time.perf_counter()) + seconds
        return self._thread.submit(self._answer, parts, self._free_at)

    def _answer(self, parts: Sequence[Leaves], due: float) -> list[Evaluations]:
        time.sleep(max(0, due - time.perf_counter()))
        return [Evaluations(self._noise[: len(p.actions)], self._noise[: len(p)]) for p in parts]


if __name__ == "__main__":
    with mock.patch("leafpool_server.catalog.catalog.load_model", SleepingModel):
        app()
