import contextlib
import json
import os
import sys
from pathlib import Path

import grpc
import pytest

from leafpool_client import CHANNEL_OPTIONS
from leafpool_client.v1.leafpool_pb2_grpc import LeafpoolServiceStub
from support.server import ServerProcess


class FaultyServer(ServerProcess):
    """Serves Connect Four, and logs JSON. Its `stub` makes no retries."""

    def __init__(self, faults, *flags):
        self._faults = faults
        super().__init__(
            *("--game", "connect_four", "--cache-mb", 0, "--log-format", "json"),
            *("--model", "connect_four=uniform", *flags),
            env=os.environ | {"FAULTS": str(faults)},
            command=(sys.executable, Path(__file__).with_name("faulty_server.py"), "serve"),
        )

    def __enter__(self):
        super().__enter__()
        self.channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)
        self.stub = LeafpoolServiceStub(self.channel)
        return self

    @contextlib.contextmanager
    def fault(self, name):
        (self._faults / name).touch()
        try:
            yield
        finally:
            (self._faults / name).unlink()

    @property
    def records(self):
        return [json.loads(line) for line in self.log.split("\n")[:-1]]


@pytest.fixture(scope="session")
def faulty_server(tmp_path_factory):
    return lambda *flags, faults=None: FaultyServer(
        faults or tmp_path_factory.mktemp("faults"), *flags
    )


@pytest.fixture(scope="module")
def faulty(faulty_server):
    """One that a module's tests share, with room for 8 jobs."""
    with faulty_server("--max-queue", 8) as server:
        yield server
