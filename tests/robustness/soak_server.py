"""The faulty server, with the soak's instruments. They keep their files in the folder $FAULTS."""

import asyncio
import contextvars
import math
import os
import runpy
import threading
import time
from pathlib import Path

from leafpool_search.selfplay import SelfPlay
from leafpool_server.catalog import Catalog
from leafpool_server.metrics.server import CallMetrics
from leafpool_server.rpc import self_play
from robustness import speed_probe

FOLDER = Path(os.environ["FAULTS"])
FLEET_STEP_SECONDS = 0.02


def copy_the_count_of_calls():
    """Append each call that the metrics count to a file, which outlives the process."""
    ended = (FOLDER / "calls").open("ab", buffering=0)
    is_fleet = contextvars.ContextVar("is_fleet", default=False)
    init, record, run = CallMetrics.__init__, CallMetrics.record, self_play.SelfPlay.run

    def init_with_name(self, method, *arguments):
        init(self, method, *arguments)
        self.method = method

    def record_in_file(self, code, *arguments):
        ended.write(f"{'fleet' if is_fleet.get() else self.method} {code.name}\n".encode())
        record(self, code, *arguments)

    def run_with_mark(self, *arguments):
        is_fleet.set(self._request.columns)
        return run(self, *arguments)

    CallMetrics.__init__, CallMetrics.record = init_with_name, record_in_file
    self_play.SelfPlay.run = run_with_mark


def pace_the_fleet(alone):
    """The fleet would take all the CPU, so the search thread of its model sleeps at each step."""
    take_finished = SelfPlay.take_finished

    def after_a_pause(self):
        if any(job.progress_seconds < math.inf for job in self.jobs):
            time.sleep(FLEET_STEP_SECONDS)
            with alone:  # It waits while the server's speed is measured.
                pass
        return take_finished(self)

    SelfPlay.take_finished = after_a_pause


def answer_speed_probes(alone):
    open_catalog = Catalog.open

    async def open_with_probe(self):
        await open_catalog(self)
        self.probe = asyncio.create_task(speed_probe.serve(FOLDER, self, alone))

    Catalog.open = open_with_probe


if __name__ == "__main__":
    copy_the_count_of_calls()
    pace_the_fleet(alone := threading.Lock())
    answer_speed_probes(alone)
    runpy.run_module("robustness.faulty_server", run_name="__main__")
