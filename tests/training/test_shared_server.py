"""Runs and loops that publish to a server which others use too."""

import concurrent.futures
import contextlib

import pytest
import torch

from leafpool_client import Client
from leafpool_search import load_game
from leafpool_server.models.loading import file_version
from leafpool_server.training import TrainingError, publish
from leafpool_server.training.publishing import claimed
from support.commands import run
from support.examples import example
from support.selfplay import games_in, played
from support.server import ServerProcess, eventually
from support.training import SMALL, Linear, too_wide, train, versions_that_played

pytestmark = pytest.mark.slow

GAME = load_game("connect_four")
QUICK = ("--network", "support.training:Linear", "--games", 8, "--set", "simulations=4")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("shared") / "models").mkdir()
    return folder


@pytest.fixture(scope="module")
def server(models):
    # This precision spares each new network its export to ONNX.
    own = ("--game", GAME.name, "--model", "connect_four=uniform", "--precision", "bfloat16")
    with ServerProcess(*own, "--models", models, "--poll-seconds", 0.05) as process:
        yield process


@pytest.fixture
def client(server):
    with Client(server.address) as opened:
        yield opened


def digests(versions):
    return {version.partition("@")[2] for version in versions}


def test_each_run_plays_only_its_own_network(server, client, models, tmp_path):
    flags = ("--server", server.address, "--models", models, "--rounds", 1, *QUICK)
    for seed, is_taken in enumerate([False, False, True]):
        out = tmp_path / str(seed)
        with claimed(models, GAME, "training") if is_taken else contextlib.nullcontext():
            train(GAME.name, out, *flags, "--seed", seed)
        first, last = (out / f"models/connect_four/training/{n}.pt2" for n in (0, 1))
        assert digests(versions_that_played(out / "games")) == digests([file_version(first)])
        served = client.search(GAME.name, model="training-2" if is_taken else "training")
        assert digests([served.model_version]) == digests([file_version(last)])
    assert client.search(GAME.name).model_version == "uniform"


def test_runs_with_no_seed_play_different_games(server, models, tmp_path):
    flags = ("--server", server.address, "--models", models, "--rounds", 1, *QUICK)
    for name in "ab":
        train(GAME.name, tmp_path / name, *flags, "--set", "model=unseeded")
    assert len({game["seed"] for game in games_in(tmp_path)}) == 16


def test_only_a_version_that_wins_its_match_plays(server, models, tmp_path):
    flags = ("--server", server.address, "--models", models, "--set", "model=gated", *QUICK)
    flags += ("--out", tmp_path, *SMALL, "--promotion-games", 20, "--seed", 0)
    kept = tmp_path / "models" / GAME.name / "gated"

    refused = run("train", GAME.name, *flags, "--rounds", 2, "--promotion-score", 1)
    assert refused.stdout.count("not promoted") == 2
    assert versions_that_played(tmp_path / "games") == {file_version(kept / "0.pt2")}

    passed = run("train", GAME.name, *flags, "--rounds", 3, "--promotion-score", 0)
    assert passed.stdout.count("\npromoted, with") == 2  # The last challenger has another match.
    assert (tmp_path / "best.pt2").read_bytes() == (tmp_path / "model.pt2").read_bytes()
    assert sorted(path.name for path in kept.glob("*.pt2")) == ["0.pt2", "2.pt2", "3.pt2"]


def test_training_follows_a_folder_at_the_sample_ratio(server, models, tmp_path):
    """A round takes 480 samples, so at 4 to a position it needs 120 new positions."""
    games, out = tmp_path / "games", tmp_path / "run"
    flags = ("--follow", "--sample-ratio", 4, "--models", models, "--rounds", 2, *QUICK[:2])
    playing = ("--server", server.address, "--max-moves", 6, "--set", "opening_plies=0")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        played(games / "first", GAME.name, *playing, "--games", 30)
        done = pool.submit(train, GAME.name, out, games, *flags)
        eventually(lambda: (out / "curves.csv").exists() or done.done())
        was_waiting = not concurrent.futures.wait([done], timeout=1).done
        played(tmp_path / "second", GAME.name, *playing, "--games", 10)
        (tmp_path / "second").rename(games / "second")
        assert len(done.result()) == 2
    assert was_waiting


def test_a_published_module_serves_at_once_and_stays_as_it_was(client, models):
    network = Linear(GAME)
    network(torch.zeros(1, 2, 6, 7))
    for value in (0.25, -0.5):
        network.heads.bias.data[0] = torch.tensor(value).atanh()
        version = publish(network, GAME.name, models, client, name="published")
        reply = client.search(GAME.name, model="published", simulations=0)
        assert (reply.model_version, reply.root_v_hat) == (version, pytest.approx(value, abs=0.01))
    assert network.training


def test_publishing_names_what_keeps_a_module_from_serving(client, models, tmp_path):
    wrong, right = too_wide(GAME), Linear(GAME)
    for network in (wrong, right):
        network(torch.zeros(1, 2, 6, 7))
    with pytest.raises(TrainingError, match="cannot be served"):
        publish(wrong, GAME, models, client, name="wrong")
    with pytest.raises(TrainingError, match="must watch"):
        publish(right, GAME, tmp_path, client, name="unwatched", timeout=0.5)


def test_the_example_of_an_own_loop_runs(client, models, monkeypatch):
    monkeypatch.chdir(models.parent)
    version = example("own_loop").train(client, rounds=2, games=8)
    assert client.search(GAME.name, model="mine").model_version == version
    second = file_version(models / GAME.name / "mine" / "1.pt2")
    assert versions_that_played(next(models.parent.glob("games-*/round-1"))) == {second}
