"""The symmetries, the optimizer and the losses."""

import math
from unittest import mock

import numpy as np
import pytest
import torch

from leafpool_search import load_game
from leafpool_search.plugin import PluginGame
from leafpool_server.models import trainable
from leafpool_server.models.architecture import Architecture
from leafpool_server.training.examples import Record, Sample, encode
from leafpool_server.training.learner import Learner
from leafpool_server.training.muon import orthogonalized
from leafpool_server.training.settings import TrainingConfig
from leafpool_server.training.symmetries import Images
from support.positions import random_moves
from support.sound_games import TicTacToe

CONNECT_FOUR = load_game("connect_four")
MIRRORS = {
    "connect_four": str.maketrans("1234567", "7654321"),
    "shogi": str.maketrans("123456789", "987654321"),
    "leduc_poker": {},
}
MIRRORED_START = {"shogi": "lnsgkgsnl/1b5r1/ppppppppp/9/9/9/PPPPPPPPP/1R5B1/LNSGKGSNL b - 1"}
OTHER_SUIT = {rank + one: rank + other for rank in "JQK" for one, other in ("hs", "sh")}


def tensors(game, position, numbers):
    """The inputs, and at each legal logit the number that `numbers` gives its action."""
    leaves, names = game.named_leaves([position])
    logits = torch.zeros(1, game.logit_count)
    logits[0, leaves.actions] = torch.tensor([float(numbers[name]) for name in names])
    return [torch.from_numpy(array) for array in game.layout.unpack(leaves.inputs)], logits


@pytest.mark.parametrize("name", MIRRORS)
def test_a_symmetry_gives_the_tensors_of_the_mirrored_game(name):
    def mirrored(move):
        return OTHER_SUIT.get(move, move.translate(MIRRORS[name]))

    game = load_game(name)
    images, first = Images(game.symmetries, torch.device("cpu")), torch.tensor([1])
    for seed in range(12):
        moves = random_moves(game, seed, 10 + 8 * seed)
        position = game.position(moves=moves)
        image = game.position(MIRRORED_START.get(name, ""), list(map(mirrored, moves)))
        numbers = {move: n for n, move in enumerate(game.legal_actions(position), 1)}
        inputs, logits = tensors(game, position, numbers)
        wanted, wanted_logits = tensors(game, image, {mirrored(m): n for m, n in numbers.items()})
        assert all(map(torch.equal, images.of_inputs(inputs, first), wanted))
        assert torch.equal(images.of_logits(logits, first), wanted_logits)


def test_mating_problems_have_no_planes_to_mirror():
    assert not load_game("shogi_mate").symmetries


def test_each_example_gets_a_random_image_that_only_the_seed_and_the_step_decide():
    game = PluginGame(TicTacToe())
    record = Record("", ["0", "1"], [Sample(2, {"5": 1}, None, 0)] * 200)
    [examples] = encode(game, [(record, False)], outcome_weight=1)

    def shown(seed, step):
        """Return the cells of the mover's mark, of the opponent's, and of the target."""
        config = TrainingConfig(seed=seed)
        learner = Learner(game, trainable.seeded(game), config, torch.device("cpu"))
        learner.steps_done = step
        with mock.patch.object(learner, "_scores", wraps=learner._scores) as scores:
            learner.learn(examples, 0)
        [planes], legal, policy, _ = scores.call_args.args[0]
        assert torch.equal(legal, planes.sum(1).flatten(1) == 0)
        cells = torch.column_stack([planes.flatten(2).argmax(2), policy.argmax(1)])
        return ["".join(map(str, row)) for row in cells.tolist()]

    assert set(shown(0, 0)) == {"015", "213", "257", "851", "873", "675", "631", "037"}
    assert shown(1, 0) != shown(0, 0) == shown(0, 0) != shown(0, 1)


@pytest.mark.parametrize("shape", [(8, 72), (72, 8)])
def test_orthogonalizing_keeps_the_directions_and_evens_their_sizes(shape):
    random = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(random, full_matrices=False)
    result = orthogonalized(left * torch.logspace(0, 2, 8) @ right)
    assert torch.allclose(left.T @ result @ right.T, torch.eye(8), atol=0.35)


def examples_of(*rows):
    records = [(Record("", moves, [Sample(len(moves), *rest)]), False) for moves, *rest in rows]
    return encode(CONNECT_FOUR, records, outcome_weight=1)[0]


def learner_of(name, device="cpu"):
    network = trainable.seeded(CONNECT_FOUR, 0, Architecture(name=name, channels=16, blocks=1))
    return Learner(CONNECT_FOUR, network, TrainingConfig(learning_rate=0.05), torch.device(device))


def test_the_losses_of_a_network_that_knows_nothing_by_hand():
    learner = learner_of("mlp")
    for weight in learner.network.parameters():
        weight.data.zero_()
    scores = learner.score(examples_of((list("111111"), {"2": 3, "3": 3}, None, 0.5)))
    assert scores.policy_loss == pytest.approx(math.log(6 / 2))  # the full column takes no share
    assert scores.value_loss == pytest.approx(0.75 * math.log(1.5) + 0.25 * math.log(0.5), 1e-4)
    assert scores.accuracy == 1


@pytest.mark.parametrize("name", ["mlp", "resnet"])
def test_a_network_learns_its_examples_and_their_mirror_images(name, device):
    shown = examples_of((["1"], {"2": 1}, None, 0.8), (["2", "3"], {"7": 1}, None, -0.6))
    images = examples_of((["7"], {"6": 1}, None, 0.8), (["6", "5"], {"1": 1}, None, -0.6))
    learner = learner_of(name, device)
    for step in range(100):
        learner.learn(shown.take(np.array([0, 1, 0, 1])), step / 100)
    for examples in (shown, images):
        assert learner.score(examples) == pytest.approx((0, 0, 1), abs=0.05)
