"""An analysis whose server dies ends with an error."""

import pytest

from leafpool_client import Client, UnavailableError
from support.server import ServerProcess, eventually


def test_an_analysis_ends_if_its_server_dies_before_the_first_reply():
    flags = ("--game", "shogi", "--model", "shogi=uniform")
    with ServerProcess(*flags) as server, Client(server.address) as client:
        analysis = client.analyze("shogi", progress_seconds=600)
        eventually(lambda: server.metric("leaves_total") > 1000)
        server.process.kill()
        with pytest.raises(UnavailableError):
            analysis.result()
