"""The real server, with models that misbehave while a file in the folder $FAULTS says so."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from leafpool_server.catalog import catalog
from leafpool_server.cli import app
from leafpool_server.models import Model, load_model

FAULTS = Path(os.environ["FAULTS"])
POISON = 13.0  # Every model fails on a row of floats that starts with this.


def wait_while(fault):
    while (FAULTS / fault).exists():
        time.sleep(0.005)


class FaultyModel(Model):
    """It has the measured cost of the model inside, so short batches run on a search thread."""

    def __init__(self, game, path, **options):
        wait_while("slow_to_load")
        self._model = model = load_model(game, path, **options)
        self.version, self.description, self.cost = model.version, model.description, model.cost
        self.max_batch, self._floats = min(model.max_batch, 64), game.layout.as_floats
        self._thread = ThreadPoolExecutor(1)

    def submit(self, parts):
        return self._thread.submit(self._evaluate_parts, parts)

    def evaluate(self, leaves):
        wait_while("stuck")
        if (FAULTS / "broken").exists():
            raise RuntimeError("the device has fallen off the bus")
        if (FAULTS / "out_of_memory").exists() and len(leaves.actions) > 1:  # A probe still fits.
            raise MemoryError("the device is full")
        if (FAULTS / "short_of_memory").exists() and len(leaves) > 2:
            raise MemoryError("the device is full")
        if leaves.layout == self._floats and POISON in leaves.inputs.view("f")[:, 0]:
            raise IndexError("index out of range")
        return self._model.evaluate(leaves)

    def close(self):
        self._thread.shutdown()
        self._model.close()

    def _evaluate_parts(self, parts):
        answers = list(map(self.evaluate, parts))
        return [] if (FAULTS / "kills_the_engine").exists() else answers


catalog.load_model = FaultyModel
app()
