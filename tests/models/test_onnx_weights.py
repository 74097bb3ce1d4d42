"""ONNX files whose weights are in other files."""

import os

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from onnx.external_data_helper import set_external_data

from leafpool_search import load_game
from leafpool_server.models import ModelError, loading
from support.constant_network import network
from support.networks import DYNAMIC, on_arrays, zeros
from support.outside_weights import write_with_weights

GAME = load_game("connect_four")


@pytest.fixture
def number_in(load, leaves_of):
    return lambda path: 128 * load(GAME, path).evaluate(leaves_of(GAME, 1)).values[0]


class Linear(torch.nn.Linear):
    def forward(self, planes):
        return super().forward(planes.flatten(1)).split([7, 1], dim=1)


def test_torchs_default_export_may_be_renamed(tmp_path, load, assert_evaluates_as):
    net = Linear(84, 8).eval()
    torch.onnx.export(net, zeros(GAME), tmp_path / ".1.onnx", dynamic_shapes=[{0: DYNAMIC}])
    versions = set()
    for name in ("1.onnx", "1.onnx.data"):
        (tmp_path / f".{name}").rename(tmp_path / name)
        model = load(GAME, tmp_path / "1.onnx")
        assert_evaluates_as(model, GAME, on_arrays(net))
        versions.add(model.version)
    assert len(versions) == 1


def test_a_dot_name_that_is_used_again_mixes_no_weights(tmp_path, number_in):
    def export(number):
        for file in write_with_weights(tmp_path / ".new.onnx", number, ".new.onnx.data"):
            os.utime(file, (number, number))

    export(1)
    for suffix in ("onnx", "onnx.data"):
        (tmp_path / f".new.{suffix}").rename(tmp_path / f"best.{suffix}")
    export(2)
    assert number_in(tmp_path / "best.onnx") == 1
    (tmp_path / ".new.onnx").replace(tmp_path / "best.onnx")
    assert number_in(tmp_path / "best.onnx") == 2


def test_weights_that_were_left_under_a_dot_name_and_overwritten_are_refused(tmp_path, load):
    model, weights = write_with_weights(tmp_path / ".new.onnx", 1, ".new.onnx.data")
    later = model.rename(tmp_path / "4.onnx").stat().st_ctime + 1
    os.utime(weights, (later, later))
    with pytest.raises(ModelError, match=r"overwritten; publish them as 4\.onnx\.data"):
        load(GAME, tmp_path / "4.onnx")


@pytest.mark.parametrize("location", ["net.onnx.data", "weights", "parts/0.bin"])
def test_weights_of_any_name_count_towards_the_version(location, tmp_path, load, leaves_of):
    path, models = tmp_path / "net.onnx", []
    for number in (1, 2):
        write_with_weights(path, number, location)
        models.append(load(GAME, path))
    assert [128 * each.evaluate(leaves_of(GAME, 1)).values[0] for each in models] == [1, 2]
    assert models[0].version != models[1].version == loading.file_version(path)


def test_missing_weights_are_named(tmp_path, load):
    path, weights = write_with_weights(tmp_path / "net.onnx", 1, "weights")
    weights.unlink()
    with pytest.raises(ModelError, match="in weights, which is missing"):
        load(GAME, path)


def test_weights_that_change_while_they_are_read_are_refused(tmp_path, load, monkeypatch):
    path, weights = write_with_weights(tmp_path / "net.onnx", 1, "weights")
    read = loading.read_network

    def read_while_written(*arguments):
        os.utime(weights, (1, 1))
        return read(*arguments)

    monkeypatch.setattr(loading, "read_network", read_while_written)
    with pytest.raises(ModelError, match="changed while it was being read"):
        load(GAME, path)


@pytest.mark.parametrize("location", ["../outside", "{tmp_path}/outside", "link", "up/outside"])
@pytest.mark.parametrize("sparse", [False, True])
def test_weights_cannot_lie_outside_the_folder(location, sparse, tmp_path, load):
    (tmp_path / "outside").write_bytes(bytes(4))
    (folder := tmp_path / "model").mkdir()
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "up").symlink_to(tmp_path)
    model = onnx.load_from_string(network(1))
    tensor = numpy_helper.from_array(np.zeros(1, np.float32), "extra")
    set_external_data(tensor, location.format(tmp_path=tmp_path))
    tensor.ClearField("raw_data")
    if sparse:
        indices = numpy_helper.from_array(np.zeros(1, np.int64))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(tensor, indices, [1]))
    else:
        model.graph.initializer.append(tensor)
    (folder / "net.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="outside its folder"):
        load(GAME, folder / "net.onnx")
