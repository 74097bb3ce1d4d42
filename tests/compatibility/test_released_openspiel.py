"""Networks, runs and clients that know only OpenSpiel's own tensor go on as they did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from compatibility import released_openspiel as released
from leafpool_client import Client, InvalidArgumentError, position
from leafpool_search.plugin import PluginGame
from leafpool_server.models import ModelError
from leafpool_server.models.checkpoint import load_checkpoint
from leafpool_server.models.loading import load_model, read_network
from support.commands import run
from support.server import ServerProcess

pytest.importorskip("pyspiel")
pytestmark = pytest.mark.oracle

FOLDER = Path(__file__).with_name("releases") / "532fc86-openspiel"
OUTPUTS = json.loads((FOLDER / "outputs.json").read_text())
DOTS = "openspiel:dots_and_boxes"


def load(name):
    from leafpool_search.games.openspiel.rules import OpenSpielRules

    return PluginGame(OpenSpielRules(name))


def assert_as_released(path, logits, values, tolerance=1e-5):
    np.testing.assert_allclose(logits, OUTPUTS[path]["logits"], atol=tolerance)
    np.testing.assert_allclose(np.ravel(values), OUTPUTS[path]["values"], atol=tolerance)


@pytest.mark.parametrize("path", released.MODELS)
def test_a_network_gives_the_outputs_that_it_gave(path):
    leaves = released.leaves_of(game := load(released.MODELS[path]))
    tensor, mover = leaves.layout.unpack(leaves.inputs)
    assert tensor.tolist() == OUTPUTS[path]["input"]
    graph = read_network(FOLDER / path, game).to_torch()
    logits, values = graph(torch.from_numpy(tensor), torch.from_numpy(mover))
    assert_as_released(path, logits[leaves.action_rows(), leaves.actions], values)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["own.onnx", "own.pt2"])
def test_a_network_runs_in_int8(path):
    game = load(DOTS)
    model = load_model(game, str(FOLDER / path), device="cpu", precision="int8")
    answer = model.evaluate(released.leaves_of(game))
    assert_as_released(path, answer.logits, answer.values, tolerance=0.02)


def test_no_other_game_takes_a_network_with_an_input_too_few():
    game = load(DOTS)
    game.name = "a_plug_in"
    with pytest.raises(ModelError, match=r"the inputs are \[B, 3, 9, 3\], but a_plug_in gives"):
        read_network(FOLDER / "own.onnx", game)


@pytest.mark.slow
def test_a_server_takes_the_tensor_with_or_without_the_mover():
    flags = ("--game", DOTS, "--model", f"{DOTS}={FOLDER / 'own.onnx'}")
    leaves = released.leaves_of(load(DOTS))
    tensor, mover = leaves.layout.unpack(leaves.inputs)
    with ServerProcess(*flags) as server, Client(server.address) as client:
        for inputs in ([tensor], [tensor, mover]):
            logits, values, _ = client.evaluate_tensors(DOTS, *inputs)
            assert_as_released("own.onnx", logits[leaves.action_rows(), leaves.actions], values)
        reply = client.evaluate([position(DOTS, moves=each) for each in released.POSITIONS[DOTS]])
        assert [each.value for each in reply.evaluations] == pytest.approx(values, abs=1e-5)
        with pytest.raises(InvalidArgumentError, match="takes 2, not 3"):
            client.evaluate_tensors(DOTS, tensor, mover, mover)


@pytest.mark.slow
@pytest.mark.parametrize("name", released.RUNS)
def test_a_run_resumes_on_its_shards_and_begins_to_read_the_mover(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "release"))
    game = load(released.RUNS[name][0])
    leaves = released.leaves_of(game)
    tensor, mover = map(torch.from_numpy, leaves.layout.unpack(leaves.inputs))

    def reads_the_mover():
        network = load_checkpoint(f"{name}/model.safetensors", game).eval()
        return not torch.equal(network(tensor, mover)[0], network(tensor, 1 - mover)[0])

    assert not reads_the_mover()
    result = run(*released.training_command(name), "--rounds", 3)
    assert result.stdout.startswith("2 rounds are done already\nround 3/3, step 9,"), result.stderr
    assert reads_the_mover()
