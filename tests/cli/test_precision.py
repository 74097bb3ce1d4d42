"""`--precision` and `--calibration` reach the server that a command starts."""

import json

import pytest

from support.commands import assert_fails_in_one_line, run
from support.selfplay import played

INT8 = ("--precision", "int8")


@pytest.fixture(scope="module")
def shards(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    played(folder, "connect_four", "--server", server.address, "--games", 40, "--first-seed", 0)
    return folder


def descriptions(result):
    """Return the lines on stderr that describe a Connect Four model."""
    assert result.exit_code == 0, result.stderr
    return [line for line in result.stderr.splitlines() if line.startswith("connect_four: ")]


def test_int8_is_described_once_and_not_on_stdout(shards):
    result = run("search", "connect_four", *"414142", "--json", *INT8, "--calibration", shards)
    (description,) = descriptions(result)
    assert "int8" in description
    assert json.loads(result.stdout)["action"] == "4"


@pytest.mark.slow
def test_only_the_player_in_int8_is_calibrated(shards):
    players = "precision=int8,simulations=4", "precision=float32,simulations=4"
    result = run("match", "connect_four", *players, "--games=2", "--json", "--calibration", shards)
    (description,) = descriptions(result)
    assert "int8" in description
    assert json.loads(result.stdout)["games"] == 2


@pytest.mark.slow
def test_training_describes_its_own_last_version(tmp_path):
    small = "--steps=2", "--rounds=1", "--games=16"
    (description,) = descriptions(run("train", "connect_four", "--out", tmp_path, *small, *INT8))
    assert description.startswith("connect_four: 1@")
    assert "int8" in description


@pytest.mark.parametrize(
    "command",
    [
        ["bench", "connect_four"],
        ["evaluate", "connect_four"],
        ["selfplay", "connect_four", "--out=run"],
        ["match", "connect_four", "default", "random"],
    ],
    ids=lambda command: command[0],
)
def test_a_calibration_needs_int8(command, shards, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_fails_in_one_line(run(*command, "--calibration", shards), "int8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["search", "shogi", *INT8], "--precision has no effect with --server"),
        (["selfplay", "shogi", "--out=run", "--calibration=."], "--calibration has no effect"),
        (["train", "shogi", "--out=run", "--models=.", *INT8], "--precision has no effect"),
        (["match", "shogi", "default", "random", *INT8], "--precision has no effect"),
        (["match", "shogi", "precision=int8", "random"], "no effect on a running server"),
    ],
)
def test_a_running_server_has_chosen_its_own(server, command, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_fails_in_one_line(run(*command, "--server", server.address), message)


def test_training_from_files_takes_no_precision(shards, tmp_path):
    result = run("train", "connect_four", shards, "--out", tmp_path, *INT8)
    assert_fails_in_one_line(result, "take no DATA")
