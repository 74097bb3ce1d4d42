"""A `leafpool serve` process on the loopback interface."""

import contextlib
import http.client
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from prometheus_client.parser import text_string_to_metric_families

HOST = "127.0.0.1"
POLL_SECONDS = 0.05
START_LIMIT_SECONDS = 600
# A server whose networks cost nothing, and which remembers nothing.
FREE_MODELS = (
    *("--game", "connect_four", "--model", "connect_four=uniform"),
    *("--game", "shogi", "--model", "shogi=uniform"),
    *("--cache-mb", "0"),
)


class Served(NamedTuple):
    address: str
    metrics_port: int
    pid: int

    def metrics(self, *names: str) -> list[float]:
        """For each name without its prefix, the sum over all labels."""
        with contextlib.closing(http.client.HTTPConnection(HOST, self.metrics_port)) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        samples = [sample for family in families for sample in family.samples]
        return [sum(s.value for s in samples if s.name == f"leafpool_{name}") for name in names]


@contextlib.contextmanager
def served(*flags: str, program: str = "leafpool_server", **environment: str) -> Iterator[Served]:
    """`serving`, with metrics."""
    port = _free_port()
    flags = (*flags, "--metrics", "--metrics-port", str(port))
    with _process(flags, program, environment) as (address, pid):
        yield Served(address, port, pid)


@contextlib.contextmanager
def serving(*flags: str, program: str = "leafpool_server", **environment: str) -> Iterator[str]:
    """Start a server, wait until it reports SERVING, and give its address."""
    with _process(flags, program, environment) as (address, _):
        yield address


@contextlib.contextmanager
def _process(
    flags: Sequence[str], program: str, environment: dict[str, str]
) -> Iterator[tuple[str, int]]:
    port = _free_port()
    command = [sys.executable, "-m", program, "serve", "--host", HOST, "--port", str(port)]
    command += ["--no-metrics", "--log-level", "error", *flags]
    with subprocess.Popen(command, env=os.environ | environment) as process:
        try:
            deadline = time.monotonic() + START_LIMIT_SECONDS
            while not _is_serving(f"{HOST}:{port}"):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("the server did not reach SERVING")
                time.sleep(POLL_SECONDS)
            yield f"{HOST}:{port}", process.pid
        finally:
            process.terminate()


def run_from(checkout: Path) -> dict[str, str]:
    """Return the environment in which a server runs another commit's code."""
    packages = (str(checkout / name) for name in ("client", "search", "server"))
    return {"PYTHONPATH": os.pathsep.join(packages)}


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        port: int = listener.getsockname()[1]
        return port


def _is_serving(address: str) -> bool:
    # A new channel each time, since an old one would back off and see the server late.
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            reply = HealthStub(channel).Check(HealthCheckRequest(), timeout=1)
        except grpc.RpcError:
            return False
    return bool(reply.status == HealthCheckResponse.SERVING)
