"""`leafpool train`, as a user runs it."""

import pytest
import safetensors.torch
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from leafpool_client.selfplay.files import locked
from leafpool_server.models.loading import BUNDLED, file_version
from leafpool_server.training.run import Run
from support.commands import assert_fails_in_one_line, run
from support.examples import finding_plug_ins
from support.selfplay import games_in, played
from support.training import SMALL, train, versions_that_played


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
    events = EventAccumulator(str(resumed / "tensorboard")).Reload().Scalars("value_loss/training")
    assert [event.step for event in events] == [15, 30, 45]
    assert events[-1].value == pytest.approx(float(curves[-1]["training_value_loss"]), abs=1e-5)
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
    seeds = [game["seed"] for game in games_in(tmp_path / "games")]
    assert seeds == list(range(seeds[0], seeds[0] + 30))
    for number in range(3):
        published = tmp_path / "models" / "leduc_poker" / "training" / f"{number}.safetensors"
        round_ = tmp_path / "games" / f"round-{number:04}"
        assert versions_that_played(round_) == {file_version(published)}


def test_a_second_run_in_one_folder_is_refused(shards, tmp_path):
    with locked(tmp_path):
        second = run("train", "connect_four", shards, "--out", tmp_path)
    assert_fails_in_one_line(second, "another run")


@pytest.mark.slow
def test_a_module_of_ones_own_is_trained_and_resumed(shards, tmp_path, monkeypatch):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    flags = (shards, "--network", "support.training:Linear", "--rounds", 2)
    first, last = curves = train("connect_four", whole, *flags)
    assert float(last["training_auxiliary_loss"]) < float(first["training_auxiliary_loss"])
    interrupt_in_round(1, monkeypatch, "connect_four", "--out", resumed, *flags)
    assert train("connect_four", resumed, *flags) == curves
    without = run("train", "connect_four", shards, "--out", whole)
    assert_fails_in_one_line(without, "holds a run with the network Linear, not resnet")


@pytest.mark.slow
def test_the_loop_trains_and_serves_a_resnet_on_one_device(device, tmp_path):
    flags = ("--rounds", 2, "--games", 20, "--device", device)
    first, second = train("connect_four", tmp_path, *flags)
    assert float(second["training_policy_loss"]) != float(first["training_policy_loss"])
    versions = versions_that_played(tmp_path / "games" / "round-0001")
    assert versions == {file_version(tmp_path / "models/connect_four/training/1.safetensors")}
    assert all(weight.isfinite().all() for weight in weights(tmp_path).values())


@pytest.mark.slow
def test_the_loop_trains_a_game_that_is_named_by_its_class(tmp_path, monkeypatch):
    flags = ("--rounds", 1, "--games", 4, "--precision", "bfloat16")  # This spares an export.
    train("support.sound_games:HighCard", tmp_path, *flags)
    versions = versions_that_played(tmp_path / "games" / "round-0000")
    assert versions == {file_version(tmp_path / "models/high_card/training/0.safetensors")}
    monkeypatch.setenv("PYTHONPATH", finding_plug_ins()["PYTHONPATH"])
    flags = ("--games", 2, "--precision", "bfloat16")
    rated = run("match", "support.sound_games:HighCard", f"{tmp_path},name=run", *flags)
    assert "run (1)" in rated.stdout, rated.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("chess", "no game 'chess'"),
        ("shogi SHARDS", "its games are connect_four, not shogi"),
        ("connect_four absent", "absent: no such file"),
        ("connect_four SHARDS --games 5", "takes no DATA"),
        ("connect_four SHARDS --set simulations=4", "take no DATA"),
        ("connect_four --follow", "--follow needs the DATA"),
        ("connect_four --promotion-games 3", "must be even"),
        ("connect_four --network support.training:Linear --init absent.pt2", "absent.pt2 has no"),
        ("connect_four --network Linear", "takes module:Class"),
        ("connect_four --network absent:Net", "No module named 'absent'"),
        (
            "connect_four --network support.training:too_wide",
            "are [2, 8], but connect_four needs [2, 7]",
        ),
        ("connect_four --network support.training:Softmaxed", "return the logits, before softmax"),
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
