"""`--ray` on a cluster of two nodes on the loopback interface."""

import importlib.util
import secrets
import signal
import tempfile

import pytest

from leafpool_client.selfplay import shard_paths
from support.constant_network import network, publish
from support.ports import refusing_address
from support.ray_cluster import ray_cluster
from support.selfplay import games_in, played, refusal, start_selfplay
from support.server import eventually

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")

RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_health_check_period_ms": "300",  # notice a dead node sooner
}


@pytest.fixture
def cluster(monkeypatch):
    for name, value in RAY_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    with tempfile.TemporaryDirectory() as folder:  # `tmp_path` is too long for a socket's name
        monkeypatch.setenv("RAY_TMPDIR", folder)
        with ray_cluster() as cluster:
            yield cluster


@pytest.mark.slow
def test_a_stopped_run_resumes_and_a_dead_nodes_games_are_played_again(cluster, server, tmp_path):
    run = ("connect_four", "--games", 60, "--shard-games", 10, "--first-seed", 0)
    on_ray = ("--ray", cluster.address, "--model", "uniform")
    for fault in ("SIGTERM", "a dead node"):
        before = len(shard_paths(out := tmp_path / "ray"))
        with start_selfplay(out, *run, *on_ray) as command:
            try:
                eventually(lambda n=before: shard_paths(out)[n:] or command.poll() is not None)
                # Ranges are still waiting, so each node is at work on one.
                command.terminate() if fault == "SIGTERM" else cluster.kill_worker()
                errors = command.communicate()[1]
            finally:
                command.kill()
        if fault == "SIGTERM":
            assert command.returncode == 128 + signal.SIGTERM, errors
            assert f"Games in {out}: {len(games_in(out))}. Run the same" in errors
    assert command.returncode == 0, errors
    assert games_in(tmp_path / "ray") == played(tmp_path / "one", *run, "--server", server.address)


@pytest.mark.slow
def test_the_workers_serve_a_model_folder(cluster, tmp_path):
    publish(tmp_path / "models", "mine", "7", network(7))
    flags = ("--ray", cluster.address, "--models", tmp_path / "models", "--model", "mine")
    with start_selfplay(tmp_path / "out", "connect_four", "--games", 1, *flags) as command:
        errors = command.communicate()[1]
    assert command.returncode == 0, errors
    (game,) = games_in(tmp_path / "out")
    assert game["decisions"][0]["model_version"].startswith("7@")


@pytest.mark.slow
def test_ray_chooses_the_gpus(tmp_path):
    with refusing_address() as address:
        flags = ("--ray", address, "--device", "cuda:1")
        assert "takes auto, cpu or cuda" in refusal(tmp_path, "connect_four", *flags)
