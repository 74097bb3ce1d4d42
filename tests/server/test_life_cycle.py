import dataclasses
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from leafpool_client import Client, ServiceError
from leafpool_server.interpreter import GIL_SWITCH_SECONDS
from leafpool_server.server import embedded
from leafpool_server.settings import Settings
from support.server import ServerProcess, eventually

SMALL = ("--game", "connect_four", "--model", "connect_four=uniform")


def failed_start(*flags):
    """The log of a server that must not start."""
    server = ServerProcess(*flags)
    try:
        assert server.process.wait(120) == 1
        assert "Traceback" not in server.log
        return server.log
    finally:
        server.__exit__()


def test_a_second_server_does_not_share_the_port(server):
    assert "cannot listen on" in failed_start(*SMALL, "--port", server.address.split(":")[1])


def test_a_taken_metrics_port_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        log = failed_start(*SMALL, "--metrics-port", taken.getsockname()[1])
    assert "cannot serve metrics" in log


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--model", "chess=uniform"), "no game 'chess'"),
        (("--game", "connect_four", "--model", "connect_four=missing.pt2"), "missing.pt2"),
    ],
)
def test_bad_settings_are_named(flags, message):
    assert message in failed_start(*flags)


@pytest.mark.slow
def test_sigterm_lets_accepted_work_finish():
    with ServerProcess(*SMALL) as server, Client(server.address) as client:
        with ThreadPoolExecutor() as pool:
            search = pool.submit(client.search, "connect_four", simulations=20_000, leaf_batch=1)
            eventually(lambda: server.metric("leaves_total"))
            server.process.send_signal(signal.SIGTERM)
            assert search.result().stats.simulations == 20_000
        assert server.process.wait(60) == 0


def test_metrics_count_the_work():
    flags = ("--game", "shogi", "--model", "shogi=uniform")
    with ServerProcess(*flags) as server, Client(server.address) as client:
        client.wait_until_ready()
        assert server.metric("requests_total") == 0
        for _ in range(2):
            client.search("shogi")
        with pytest.raises(ServiceError):
            client.search("shogi", model="typed_by_a_client")
        assert server.metric("requests_total", method="Search", code="OK") == 2
        assert server.metric("requests_total", code="NOT_FOUND") == 1
        assert server.metric("request_seconds_count", method="Search") == 3
        assert server.metric("simulations_total", game="shogi", model="uniform") == 64
        assert (server.metric("leaves_total"), server.metric("cache_hits_total")) == (66, 33)
        assert (server.metric("batch_size_count"), server.metric("batch_size_sum")) == (5, 33)
        assert server.metric("batch_size_bucket", le="4.0") == 3
        assert (server.metric("search_depth_count"), server.metric("search_depth_sum")) == (2, 4)
        assert server.metric("queue_wait_seconds_count") == 2
        assert "typed_by_a_client" not in server.metrics_text()


def test_an_embedded_server_shortens_the_gils_switch_interval_while_it_runs():
    before = sys.getswitchinterval()
    settings = Settings(games=("connect_four",), models={"connect_four": "uniform"})
    with embedded(dataclasses.replace(settings, metrics_port=None)):
        assert sys.getswitchinterval() == pytest.approx(GIL_SWITCH_SECONDS, abs=2e-6)
    assert sys.getswitchinterval() == pytest.approx(before, abs=2e-6)
