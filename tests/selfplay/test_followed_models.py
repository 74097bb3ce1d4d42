"""`--models`: the command's own server follows a model folder."""

from leafpool_client.selfplay import shard_paths
from support.constant_network import network, publish
from support.selfplay import games_in, refusal, start_selfplay
from support.server import eventually


def test_the_games_wait_for_the_first_version_and_follow_the_next(tmp_path):
    out, models = tmp_path / "out", tmp_path / "models"
    slowly = ("--games", 10**5, "--parallel-games", 2, "--shard-seconds", 0.5)

    def versions():
        decisions = (each for game in games_in(out) for each in game["decisions"])
        return {each["model_version"].partition("@")[0] for each in decisions}

    with start_selfplay(out, "connect_four", "--models", models, *slowly) as command:
        try:
            assert any("for a folder" in line for line in command.stderr)
            models.mkdir()
            assert any("for a model that loads" in line for line in command.stderr)
            publish(models, "default", "1", network(1))
            eventually(lambda: shard_paths(out))
            publish(models, "default", "2", network(2))
            eventually(lambda: "2" in versions())
        finally:
            command.kill()
    assert versions() == {"1", "2"}


def test_a_missing_folder_is_named(tmp_path):
    flags = ("--models", tmp_path / "none", "--wait-seconds", 0, "--stall-seconds", 1)
    assert f"no folder {tmp_path / 'none'}" in refusal(tmp_path / "out", "connect_four", *flags)
