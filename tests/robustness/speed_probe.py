"""The cost of a call, in units that the host's load does not move.

A thread in the server's process calls that server and a reference server in turn. The reference
runs none of Leafpool's code, but also answers over gRPC after work on another thread. So neither
CPU time holds a wait for a core, and cold caches and thread switches slow both alike. The times
are those of the whole process, which must have no other work meanwhile.
"""

import contextlib
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from leafpool_client import Client, search_request
from support.server import eventually

POLL_SECONDS = 0.1
SAMPLES = 100
ORDER, RESULT = "probe_order", "probe_result"  # These are files in the server's folder.
REQUEST = search_request("shogi", moves="7g7f 3c3d", simulations=32, seed=1)
DIRECT = [("grpc.enable_http_proxy", 0)]


def serve(folder, alone):
    """Answer each order, and hold the lock `alone` meanwhile."""
    with _reference() as reference:
        while True:
            while not (folder / ORDER).exists():
                time.sleep(POLL_SECONDS)
            with alone, grpc.insecure_channel((folder / ORDER).read_text(), DIRECT) as channel:
                search = Client(channel).search
                samples = [
                    (_cpu_seconds(search, REQUEST), _cpu_seconds(reference, b""))
                    for _ in range(SAMPLES)
                ]
            (folder / RESULT).write_text(json.dumps(samples))
            (folder / ORDER).unlink()


def probe(folder, address):
    """Return `SAMPLES` pairs: the CPU seconds of a search, and those of the reference call."""
    (folder / RESULT).write_text(address)
    (folder / RESULT).rename(folder / ORDER)  # The order appears whole.
    eventually(lambda: not (folder / ORDER).exists())
    return json.loads((folder / RESULT).read_text())


def relative_cost(samples):
    return statistics.median(search / reference for search, reference in samples)


def _cpu_seconds(call, request):
    began = time.process_time()
    call(request)
    return time.process_time() - began


@contextlib.contextmanager
def _reference():
    with ThreadPoolExecutor(1) as front, ThreadPoolExecutor(1) as worker:
        method = grpc.unary_unary_rpc_method_handler(lambda *_: worker.submit(_work).result())
        handler = grpc.method_handlers_generic_handler("Reference", {"Work": method})
        server = grpc.server(front, [handler])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        with grpc.insecure_channel(f"127.0.0.1:{port}", DIRECT) as channel:
            yield channel.unary_unary("/Reference/Work")


def _work():
    """As a search's steps do, this mixes Python with small operations on arrays."""
    numbers = np.arange(64)
    for step in range(300):
        sorted({number: str(number) for number in numbers[numbers % 7 == step % 7].tolist()})
    return b""
