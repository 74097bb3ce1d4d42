"""A failed request is freed at once, since the cycle collector counts objects and not bytes."""

import sys

import pytest

from leafpool_client import Client, ServiceError, position, search_request
from support.server import UNIFORM, ServerProcess

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the process's metrics")

PADDING = "x" * 4_000_000
CALLS = 50
MEMORY = "process_resident_memory_bytes"
BAD = search_request("shogi", PADDING)
NO_COLLECTOR = "import gc; from leafpool_server.cli import app; gc.disable(); app()"


@pytest.fixture(scope="module")
def server():
    command = (sys.executable, "-c", NO_COLLECTOR, "serve")
    with ServerProcess(*UNIFORM, command=command) as process:
        yield process


def fail_item(*requests):
    def call(client):
        raise client.search_batch([*requests, BAD])[len(requests) - 1]

    return call


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda client: client.search("shogi", PADDING), "start"),
        (lambda client: client.evaluate([position("shogi", PADDING)]), "start"),
        (fail_item(), "start"),
        (fail_item(search_request("connect_four", moves=["9"])), "moves"),
        (fail_item(search_request("no_such_game")), "no_such_game"),
    ],
    ids=["search", "evaluate", "item", "illegal item", "unknown game"],
)
@pytest.mark.slow
def test_failed_requests_do_not_pile_up(server, call, cause):
    before = server.metric(MEMORY)
    with Client(server.address) as client:
        for _ in range(CALLS):
            with pytest.raises(ServiceError, match=cause):
                call(client)
    assert server.metric(MEMORY) - before < CALLS * len(PADDING) / 2
