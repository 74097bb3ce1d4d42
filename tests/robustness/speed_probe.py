"""The cost of a call, as the bytecode instructions that the server runs for it.

A host's load moves every measure of time, even CPU time beside that of a reference, since threads
then wake late and find cold caches. It does not move this count. Native code is not counted.
"""

import asyncio
import functools
import json
import statistics
import sys
import time

from leafpool_client import Client, search_request
from support.server import eventually

POLL_SECONDS = 0.1
SAMPLES = 20
ORDER, RESULT = "probe_order", "probe_result"  # These are files in the server's folder.
REQUEST = search_request("shogi", moves="7g7f 3c3d", simulations=32, seed=1)


class Counter:
    """Its `trace` counts the instructions of each thread that it is set on."""

    def __init__(self):
        self.instructions = 0

    def trace(self, frame, event, _):
        frame.f_trace_opcodes, frame.f_trace_lines = True, False
        self.instructions += event == "opcode"
        return self.trace


async def serve(folder, catalog, alone):
    """Answer each order on the server's event loop, and hold the lock `alone` meanwhile."""
    threads = catalog.engine(catalog.game(REQUEST.position.game), "").threads

    def trace_with(function):
        sys.settrace(function)
        for thread in threads:
            thread.post(functools.partial(sys.settrace, function))

    while True:
        while not (folder / ORDER).exists():  # noqa: ASYNC110 (another process writes it)
            await asyncio.sleep(POLL_SECONDS)
        with alone:
            trace_with((counter := Counter()).trace)
            samples = await asyncio.to_thread(_count, counter, (folder / ORDER).read_text())
            trace_with(None)
        (folder / RESULT).write_text(json.dumps(samples))
        (folder / ORDER).unlink()


def probe(folder, address):
    """Return the instructions of a search. The median leaves out the server's periodic work."""
    (folder / RESULT).write_text(address)
    (folder / RESULT).rename(folder / ORDER)  # The order appears whole.
    eventually(lambda: not (folder / ORDER).exists())
    return statistics.median(json.loads((folder / RESULT).read_text()))


def _count(counter, address):
    samples = []
    with Client(address) as client:
        for _ in range(SAMPLES):
            before = counter.instructions
            client.search(REQUEST)
            time.sleep(0.005)  # The search thread tidies up after it has answered.
            samples.append(counter.instructions - before)
    return samples
