"""`leafpool train`, as a user runs it."""

import csv
import shutil

import pytest
import safetensors.torch
import torch

from leafpool_client import Client
from leafpool_server.models.loading import BUNDLED, file_version
from leafpool_server.training import loop
from leafpool_server.training.run import Run
from support.commands import assert_fails_in_one_line, run
from support.selfplay import games_in, played
from support.server import ServerProcess

# The networks keep their default shapes, since each other one costs seconds to export to ONNX.
SMALL = ("--steps", 15, "--batch-size", 32, "--device", "cpu")


def train(game, out, *arguments):
    result = run("train", game, "--out", out, *SMALL, *arguments)
    assert result.exit_code == 0, result.stderr
    with (out / "curves.csv").open() as file:
        return list(csv.DictReader(file))


def weights(out):
    return safetensors.torch.load_file(out / "model.safetensors")


def interrupt_in_round(number, monkeypatch, *arguments):
    """Stop the command as Ctrl-C does, once that round has its examples."""
    train_round = Run.train_round

    def interrupted(self, examples):
        if self.rounds_done == number:
            raise KeyboardInterrupt
        train_round(self, examples)

    with monkeypatch.context() as patch:
        patch.setattr(Run, "train_round", interrupted)
        assert run("train", *arguments, *SMALL).exit_code != 0


@pytest.fixture(scope="module")
def shards(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    played(folder, "connect_four", "--server", server.address, "--games", 40)
    return folder


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_network(shards, tmp_path, monkeypatch):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    curves = train("connect_four", whole, shards, "--rounds", 3)
    assert [row["step"] for row in curves] == ["15", "30", "45"]
    assert float(curves[-1]["training_value_loss"]) < float(curves[0]["training_value_loss"])
    assert (whole / "curves.png").read_bytes().startswith(b"\x89PNG")

    interrupt_in_round(1, monkeypatch, "connect_four", shards, "--out", resumed, "--rounds", 3)
    assert train("connect_four", resumed, shards, "--rounds", 3) == curves
    torch.testing.assert_close(weights(resumed), weights(whole), rtol=0, atol=0)

    refused = run("train", "connect_four", shards, "--out", whole, "--channels", 9)
    assert_fails_in_one_line(refused, "holds a run with channels 32, not 9")
    (whole / "run.state").write_bytes((whole / "run.state").read_bytes()[:1000])
    assert_fails_in_one_line(run("train", "connect_four", shards, "--out", whole), "is damaged")


def test_training_begins_with_the_weights_of_a_checkpoint(shards, tmp_path):
    first = BUNDLED / "connect_four.safetensors"
    flags = ("--init", first, "--rounds", 1, "--steps", 1, "--learning-rate", 0)
    assert run("train", "connect_four", shards, "--out", tmp_path, *flags).exit_code == 0
    name = "stem.conv.weight"
    assert torch.equal(weights(tmp_path)[name], safetensors.torch.load_file(first)[name])


def test_each_round_of_the_loop_plays_new_games_with_the_newest_network(tmp_path, monkeypatch):
    flags = ("--rounds", 3, "--games", 10, "--window", 2)
    interrupt_in_round(1, monkeypatch, "leduc_poker", "--out", tmp_path, *flags)
    assert len(train("leduc_poker", tmp_path, *flags)) == 3
    for number in range(3):
        games = games_in(tmp_path / "games" / f"round-{number:04}")
        assert [game["seed"] for game in games] == list(range(10 * number, 10 * number + 10))
        versions = {each["model_version"] for game in games for each in game["decisions"]}
        published = tmp_path / "models" / "leduc_poker" / "training" / f"{number}.safetensors"
        assert versions == {file_version(published)}


@pytest.mark.slow
def test_the_loop_trains_and_serves_a_resnet_on_one_device(device, tmp_path):
    flags = ("--rounds", 2, "--games", 20, "--device", device)
    first, second = train("connect_four", tmp_path, *flags)
    assert float(second["training_policy_loss"]) != float(first["training_policy_loss"])
    games = games_in(tmp_path / "games" / "round-0001")
    versions = {each["model_version"] for game in games for each in game["decisions"]}
    assert versions == {file_version(tmp_path / "models/connect_four/training/1.safetensors")}
    assert all(weight.isfinite().all() for weight in weights(tmp_path).values())


@pytest.mark.slow
def test_the_loop_trains_a_game_that_is_named_by_its_class(tmp_path):
    flags = ("--rounds", 1, "--games", 4, "--precision", "bfloat16")  # This spares an export.
    train("support.sound_games:HighCard", tmp_path, *flags)
    games = games_in(tmp_path / "games" / "round-0000")
    versions = {each["model_version"] for game in games for each in game["decisions"]}
    assert versions == {file_version(tmp_path / "models/high_card/training/0.safetensors")}


@pytest.mark.slow
def test_the_loop_swaps_a_shared_servers_model_and_not_its_default(tmp_path, monkeypatch):
    (models := tmp_path / "models").mkdir()
    own = ("--game", "connect_four", "--model", "connect_four=uniform", "--poll-seconds", 0.05)
    with ServerProcess(*own, "--models", models) as server, Client(server.address) as client:
        flags = ("--server", server.address, "--models", models, "--rounds", 1, "--games", 4)
        train("connect_four", tmp_path / "run", *flags, "--set", "simulations=4")
        last = file_version(models / "connect_four" / "training" / "1.safetensors")
        assert client.search("connect_four", model="training").model_version == last
        assert client.search("connect_four").model_version == "uniform"

        shutil.rmtree(tmp_path / "run")
        monkeypatch.setattr(loop, "WAIT_SECONDS", 2)
        again = run("train", "connect_four", "--out", tmp_path / "run", *flags, "--seed", 1)
        assert_fails_in_one_line(again, "no higher version")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("chess", "no game 'chess'"),
        ("shogi SHARDS", "its games are connect_four, not shogi"),
        ("connect_four absent", "absent: no such file"),
        ("connect_four SHARDS --games 5", "take no DATA"),
        ("connect_four SHARDS --learning-rate 1e30 --channels 4", "diverged"),
        ("connect_four --server localhost:1", "--server needs --models"),
        ("connect_four --set simulation=4", "did you mean simulations?"),
        ("connect_four --architecture lstm", "'lstm' is not one of"),
        ("connect_four --channels 0", "channels: 0"),
        ("connect_four --init absent.safetensors", "absent.safetensors"),
        ("connect_four --init absent.safetensors --blocks 2", "--init brings its own"),
        ("leduc_poker --architecture resnet", "takes planes"),
    ],
)
def test_bad_arguments_fail_in_one_line(arguments, cause, shards, tmp_path):
    words = [shards if word == "SHARDS" else word for word in arguments.split()]
    assert_fails_in_one_line(run("train", *words, "--out", tmp_path), cause)
