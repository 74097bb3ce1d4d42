"""Files that earlier releases wrote open whole, and their runs resume with the same commands."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from compatibility import released
from leafpool_client.selfplay import shard_paths
from support.commands import run
from support.selfplay import games_in

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("releases/*/readings.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def readings(request, tmp_path, monkeypatch):
    """What a release read from each of its files. The test runs in a copy of their folder."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    return json.loads(Path("readings.json").read_text())


def assert_holds(now, then, where):
    """A later release may add fields, but must give each old one its old value."""
    if where.endswith("/outputs"):  # Only these are computed, so only these depend on the CPU.
        for ours, theirs in zip(now, then, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5, err_msg=where)
    elif isinstance(then, dict):
        for key, part in then.items():
            assert_holds(now[key], part, f"{where}/{key}")
    elif isinstance(then, list):
        for index, (ours, theirs) in enumerate(zip(now, then, strict=True)):
            assert_holds(ours, theirs, f"{where}/{index}")
    else:
        assert now == then or (math.isnan(then) and math.isnan(now)), where


def succeed(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def contents(folder, pattern):
    return {path: path.read_bytes() for path in folder.glob(pattern)}


@pytest.mark.parametrize("suffix", released.READERS)
def test_each_file_holds_what_its_release_read(readings, suffix):
    names = [name for name in readings if name.endswith(suffix)]
    assert names
    for name in names:
        assert_holds(released.read(Path(name)), readings[name], name)


def test_a_checkpoint_is_served(readings):
    model = "training/leduc_poker/model.safetensors"
    flags = ("--model", model, "--precision", "bfloat16")  # This spares an export to ONNX.
    reply = json.loads(succeed("search", "leduc_poker", "Kh", "Qs", *flags, "--json"))
    assert len(set(reply["priors"])) == len(reply["actions"]) > 1


@pytest.mark.parametrize("game", released.SELF_PLAY)
def test_self_play_resumes_with_only_the_missing_games(readings, game):
    folder = Path("selfplay", game)
    shards, games = contents(folder, "*.parquet"), games_in(folder)
    diagnostics = (folder / "games.search-diagnostics.csv").read_text().splitlines()
    succeed(*released.self_play_command(game), "--games", 6)
    assert shards.items() < contents(folder, "*.parquet").items()
    assert [each["seed"] for each in games_in(folder)] == list(range(6))
    assert games_in(folder)[: len(games)] == games
    rewritten = (folder / "games.search-diagnostics.csv").read_text().splitlines()
    assert (rewritten[: len(diagnostics)], len(rewritten)) == (diagnostics, 1 + 6)


def test_a_resumed_run_plays_as_its_release_did(readings):
    folder = Path("selfplay/leduc_poker")  # Its model is uniform, so no CPU changes its games.
    games, (shard,) = games_in(folder), shard_paths(folder)
    pq.write_table(pq.read_table(shard)[:1], shard)
    succeed(*released.self_play_command("leduc_poker"))
    for now, then in zip(games_in(folder), games, strict=True):
        assert now["moves"] == then["moves"]
        # The release left progress out of the mixed value, so it spread its visits differently.
        assert [sum(each["visits"]) for each in now["decisions"]] == [
            sum(each["visits"]) for each in then["decisions"]
        ]


def test_a_finished_run_gives_the_same_export(readings):
    export = Path("selfplay/shogi/games.hcpe3")
    before = export.read_bytes()
    export.unlink()
    succeed(*released.self_play_command("shogi"))
    assert export.read_bytes() == before


@pytest.mark.parametrize(
    "game", ["leduc_poker", pytest.param("connect_four", marks=pytest.mark.slow)]
)
def test_training_resumes_after_its_last_round(readings, game):
    folder = Path("training", game)
    curves = (folder / "curves.csv").read_text().splitlines()
    shown = succeed(*released.training_command(game), "--rounds", 3)
    assert shown.startswith("2 rounds are done already\nround 3/3, step 9,")
    assert (folder / "curves.csv").read_text().splitlines()[:-1] == curves
    model = folder / "model.safetensors"
    assert released.read(model)["weights"] != readings[model.as_posix()]["weights"]
