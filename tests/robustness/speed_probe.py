"""The cost of a call, in units that the host's load does not move.

A thread in the server's process calls that server, and runs a fixed loop right before and after.
Time spent waiting for a core is in neither's CPU time, and whatever slows the core slows both.
"""

import statistics
import time

import grpc
import numpy as np

from leafpool_client import Client, search_request
from support.server import eventually

PAUSE_SECONDS = 0.2
SWITCH, SAMPLES = "probed_address", "probes"  # These are files.
REQUEST = search_request("shogi", moves="7g7f 3c3d", simulations=32, seed=1)


def serve(folder):
    """Take samples while the switch is there, and remove it once it has been emptied."""
    while not (folder / SWITCH).exists():
        time.sleep(PAUSE_SECONDS)
    direct = [("grpc.enable_http_proxy", 0)]
    with (
        grpc.insecure_channel((folder / SWITCH).read_text(), direct) as channel,
        (folder / SAMPLES).open("a", buffering=1) as samples,
    ):
        client = Client(channel)
        while (folder / SWITCH).stat().st_size:
            reference = _reference_seconds()
            began = time.process_time()
            client.search(REQUEST)
            call = time.process_time() - began
            print(call, (reference + _reference_seconds()) / 2, file=samples)
            time.sleep(PAUSE_SECONDS)
    (folder / SWITCH).unlink()


def start(folder, address):
    (folder / "new_switch").write_text(address)
    (folder / "new_switch").rename(folder / SWITCH)


def stop(folder):
    """Return once the last call has been answered and noted."""
    (folder / SWITCH).write_text("")
    eventually(lambda: not (folder / SWITCH).exists())


def read_samples(folder):
    """Return the CPU seconds of each call and of its loop."""
    lines = (folder / SAMPLES).read_text().split("\n")[:-1] if (folder / SAMPLES).exists() else []
    return [tuple(map(float, line.split())) for line in lines]


def relative_cost(samples):
    """The lower quartile leaves out the calls during which the server also worked for others."""
    return statistics.quantiles([call / loop for call, loop in samples], n=4)[0]


def _reference_seconds():
    """As a search's steps do, this mixes Python with small operations on arrays."""
    began, numbers = time.thread_time(), np.arange(64)
    for step in range(300):
        sorted({number: str(number) for number in numbers[numbers % 7 == step % 7].tolist()})
    return time.thread_time() - began
