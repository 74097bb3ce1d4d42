"""The ResNet on a game whose planes are the last axis of its input, as pgx's are."""

import contextlib

import numpy as np
import pytest
import torch

from leafpool_search import from_network, load_game
from leafpool_search.evaluation.layout import InputLayout, InputTensor, Packing
from leafpool_search.plugin import Action, PluginGame, Rules
from leafpool_server.models import load_model, trainable
from leafpool_server.models.architecture import Architecture, default_architecture, takes_planes
from leafpool_server.models.checkpoint import load_checkpoint, read_network, save_checkpoint
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.runtimes.candidates import Candidates
from leafpool_server.training.learner import Learner
from leafpool_server.training.settings import TrainingConfig
from support.networks import on_arrays, write_onnx, write_program
from support.training_examples import examples_of

HEIGHT, WIDTH = 4, 5
CELLS = HEIGHT * WIDTH
CPU = torch.device("cpu")


class Stones(Rules):
    """The players fill a board that is not square. The last logit, if there is one, passes."""

    name = "stones"
    input_shapes = ((HEIGHT, WIDTH, 3),)

    def __init__(self, logit_count):
        self.logit_count = logit_count

    def initial_state(self, start):
        return ()

    def payoff(self, state):
        return 0.0 if len(state) == CELLS - 1 else None

    def mover(self, state):
        return len(state) % 2

    def actions(self, state):
        return [Action(str(n), n) for n in range(self.logit_count) if n not in state]

    def play(self, state, action):
        return (*state, action.logit)

    def encode(self, state):
        planes = np.zeros((CELLS + 1, 3))
        planes[list(state[::2]), 0] = planes[list(state[1::2]), 1] = planes[:, 2] = 1
        return [planes[:CELLS].reshape(self.input_shapes[0])]


def stones(logit_count=CELLS + 1):
    game = PluginGame(Stones(logit_count))
    game.layout = InputLayout((InputTensor(*Stones.input_shapes, Packing.FLOAT32, True),))
    return game


def replies(game, cells):
    """The target is the cell to the right of the one stone, or a pass where there is none."""
    rows = []
    for cell in cells:
        target = CELLS if cell % WIDTH == WIDTH - 1 else cell + 1
        if target < game.logit_count:
            rows.append(([str(cell)], {str(target): 1}, 0))
    return examples_of(game, *rows)


def trained(game, cells, architecture):
    network = trainable.seeded(game, 0, architecture)
    learner, examples = Learner(game, network, TrainingConfig(), CPU), replies(game, cells)
    for step in range(80):
        learner.learn(examples, step / 80)
    return learner


def test_inputs_are_planes_if_they_share_a_board_in_their_own_axis_order():
    game = stones()
    assert default_architecture(game).name == "resnet"
    first = InputTensor((7, HEIGHT, WIDTH), Packing.FLOAT32)
    game.layout = InputLayout((*game.layout.tensors, first))
    assert takes_planes(game)
    game.layout = InputLayout((first, InputTensor(first.shape, first.packing, True)))
    assert not takes_planes(game)


@pytest.mark.slow
@pytest.mark.parametrize("logit_count", [CELLS, CELLS + 1])
def test_what_the_policy_learns_on_some_cells_holds_on_the_others(logit_count):
    game, unseen = stones(logit_count), [6, 12, 14]
    seen = [cell for cell in range(CELLS) if cell not in unseen]
    learner = trained(game, seen, Architecture(channels=16, blocks=1))
    assert learner.score(replies(game, unseen))[2] == 1  # the accuracy


@pytest.mark.slow
def test_every_runtime_and_file_format_serves_the_trained_network(tmp_path):
    game, path = stones(), tmp_path / "stones.safetensors"
    save_checkpoint(trained(game, range(CELLS), Architecture(channels=16, blocks=1)).network, path)
    network, leaves = load_checkpoint(path, game).eval(), replies(game, range(CELLS)).leaves
    expected = from_network(on_arrays(network))(leaves)

    def assert_serves(runtime, tolerance=1e-4):
        actual = runtime.evaluate(leaves)
        assert np.abs(actual.logits - expected.logits).max() < tolerance * np.ptp(expected.logits)
        assert actual.values == pytest.approx(expected.values, abs=tolerance)

    opened = []
    for precision, tolerance in (("float32", 1e-4), ("int8", 0.1)):
        hardware = Hardware("cpu", precision=precision)
        openers = Candidates(game, read_network(path, game), hardware, CPU).openers()
        for opener in openers.values():
            assert_serves(opener(), tolerance)
        opened += openers
    assert opened == ["torch", "ONNX Runtime", "Winograd", "int8"]
    for write, name in ((write_onnx, "net.onnx"), (write_program, "net.pt2")):
        model = load_model(game, str(write(network, game, tmp_path / name)), device="cpu")
        assert_serves(model)
        model.close()


@pytest.mark.slow
def test_a_go_network_learns_the_images_of_a_reply_and_is_served(device, tmp_path):
    game, path = load_game("go_9x9"), tmp_path / "go.safetensors"
    examples = examples_of(game, *[(["C3"], {"D4": 1}, 0)] * 8)
    network = trainable.seeded(game, 0, Architecture(channels=16, blocks=2))
    learner = Learner(game, network, TrainingConfig(), torch.device(device))
    for step in range(120):
        learner.learn(examples, step / 120)
    save_checkpoint(learner.network, path)
    with contextlib.closing(load_model(game, str(path), device=device, max_batch=8)) as model:
        for stone, reply in {"C3": "D4", "G3": "F4", "C7": "D6", "G7": "F6"}.items():
            leaves, names = game.named_leaves([game.position(moves=[stone])])
            assert names[model.evaluate(leaves).logits.argmax()] == reply
