"""`load_model` itself: defaults, versions and options."""

import os
import subprocess
import sys

import pytest
import torch

from leafpool_search import load_game
from leafpool_search.plugin import PluginGame
from leafpool_server import machine
from leafpool_server.models import ModelError, hardware, loading, trainable
from leafpool_server.models.checkpoint import save_checkpoint
from support.sound_games import TicTacToe

CONNECT_FOUR, SHOGI = load_game("connect_four"), load_game("shogi")


def test_uniform_answers_at_once_with_zeros(load, leaves_of):
    parts = [leaves_of(SHOGI, 3), leaves_of(SHOGI, 1)]
    model = load(SHOGI, "uniform")
    future = model.submit(parts)
    assert future.done()
    assert model.version == "uniform"
    for part, evaluations in zip(parts, future.result(), strict=True):
        assert evaluations.logits.tolist() == [0] * len(part.actions)
        assert evaluations.values.tolist() == [0] * len(part)


def test_uniform_does_not_import_torch():
    program = """
import sys
from leafpool_search import load_game
from leafpool_server import machine
from leafpool_server.models import load_model
load_model(load_game("connect_four"), "uniform")
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", ["connect_four", "leduc_poker", "shogi"])
def test_the_default_is_a_small_bundled_checkpoint(name, load):
    assert load(load_game(name), None).version.startswith(f"{name}@")
    assert (loading.BUNDLED / f"{name}.safetensors").stat().st_size < 3_000_000


def test_a_game_with_none_defaults_to_playouts_or_else_to_uniform(load, monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "BUNDLED", tmp_path)
    assert load(CONNECT_FOUR, None).version == "playouts"
    assert load(load_game("leduc_poker"), None).version == "uniform"  # It has a progress value.
    assert load(load_game("shogi"), None).version == "uniform"
    with pytest.raises(ModelError, match="playouts: shogi has none"):
        load(load_game("shogi"), "playouts")


def test_a_plug_in_that_takes_a_built_in_name_does_not_get_that_network(load):
    class Othello(TicTacToe):
        name = "othello"

    assert load(PluginGame(Othello()), None).version == "uniform"


def test_a_bundled_model_that_cannot_start_is_a_model_error(load, monkeypatch):
    def fill_the_device(*_, **__):
        raise torch.OutOfMemoryError("no room")

    monkeypatch.setattr(trainable.Trainable, "float", fill_the_device)
    with pytest.raises(ModelError, match="OutOfMemoryError: no room"):
        load(CONNECT_FOUR, None)


def test_seeded_weights_neither_use_nor_move_torchs_random_state():
    random_state = torch.get_rng_state()
    first = trainable.seeded(CONNECT_FOUR)
    assert torch.equal(torch.get_rng_state(), random_state)
    torch.rand(1)
    assert all(map(torch.equal, first.parameters(), trainable.seeded(CONNECT_FOUR).parameters()))


def test_the_version_follows_the_content(load, tmp_path):
    path = tmp_path / "best.safetensors"
    save_checkpoint(trainable.seeded(CONNECT_FOUR, seed=1), path)
    version = load(CONNECT_FOUR, path).version
    save_checkpoint(trainable.seeded(CONNECT_FOUR, seed=1), path)
    assert load(CONNECT_FOUR, path).version == version
    save_checkpoint(trainable.seeded(CONNECT_FOUR, seed=2), path)
    assert load(CONNECT_FOUR, path).version != version


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("absent.pt2", {}, "absent.pt2: no such file"),
        ("weights.pth", {}, "ends in .safetensors, .pt2, .onnx"),
        ("uniform", {"device": "gpu"}, "device: 'gpu' is not"),
        ("uniform", {"precision": "int4"}, "precision: 'int4' is not"),
        (None, {"calibration": "."}, "for the precision int8 alone"),
        (None, {"precision": "int8", "calibration": "absent"}, "absent is not a folder"),
        ("uniform", {"max_batch": 0}, "max_batch: 0"),
        (None, {"threads": -1}, "threads: -1"),
        (None, {"device": "cuda:99"}, "cuda:99 is not available"),
    ],
)
def test_a_bad_path_or_option_is_named(path, options, cause, load):
    with pytest.raises(ModelError, match=cause):
        load(CONNECT_FOUR, path, **options)


@pytest.mark.parametrize("suffix", loading.READERS)
@pytest.mark.parametrize("content", [b"", b"not a model at all"])
def test_a_file_of_another_kind_is_refused(suffix, content, load, tmp_path):
    path = tmp_path / f"model{suffix}"
    path.write_bytes(content)
    with pytest.raises(ModelError, match=path.name):
        load(CONNECT_FOUR, path)


@pytest.mark.parametrize(
    ("cores", "quota", "threads"),
    [(1, "max", 1), (4, "max", 3), (64, "max", 8), (64, "300000", 2), (64, "50000", 1)],
)
def test_the_default_threads_leave_a_usable_core_free(cores, quota, threads, monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
    (tmp_path / "own").write_text("0::/\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    assert hardware.Hardware().thread_count == threads
