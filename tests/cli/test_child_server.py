"""The server that a command starts for itself."""

import psutil

from leafpool_client import Client
from leafpool_client.signals import STOP_SIGNALS
from leafpool_server.cli.child_server import child_server
from leafpool_server.settings import Settings


def test_it_leaves_stop_signals_to_its_parent_and_ends_with_the_block():
    settings = Settings(games=("connect_four",), models={"connect_four": "uniform"})
    others = set(psutil.Process().children())
    with child_server(settings) as address, Client(address) as client:
        (child,) = set(psutil.Process().children()) - others
        for number in STOP_SIGNALS:
            child.send_signal(number)
        assert client.search("connect_four", moves="4 1 4 1 4 2").action == "4"
    assert not child.is_running()
