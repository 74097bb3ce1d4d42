import pytest

from leafpool_client import Client
from support.examples import finding_plug_ins
from support.server import ServerProcess

CLASSES = ("Guess", "Dice", "NotatedDice", "DiceFromStart")


@pytest.fixture(scope="package")
def host(tmp_path_factory):
    """A server of games that cannot be replayed, which watches the folder `models`."""
    models = tmp_path_factory.mktemp("models")
    flags = [word for name in CLASSES for word in ("--game", f"support.live_games:{name}")]
    flags += ["--game", "support.cabt_stand_in:StandIn", "--models", models]
    with ServerProcess(*flags, "--poll-seconds", 0.05, env=finding_plug_ins()) as process:
        process.models = models
        yield process


@pytest.fixture(scope="package")
def client(host):
    with Client(host.address) as client:
        yield client
