"""Functions and torch modules as the library's evaluators."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from leafpool_search import Analyst, EvaluationError, Limits, Searcher, from_network, load_game
from leafpool_search.ismcts import ismcts_policy

GAME = load_game("connect_four")
POSITION = GAME.position(moves="4 3")
LEAVES = GAME.leaves([POSITION] * 2)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Flatten(), nn.Linear(84, 8), nn.BatchNorm1d(8), nn.Dropout())

    def forward(self, planes):
        assert torch.is_inference_mode_enabled()
        out = self.body(planes)
        return out[:, :7], out[:, 7].tanh()


def value_of(module):
    planes = torch.from_numpy(GAME.layout.unpack(LEAVES.inputs)[0])
    with torch.inference_mode():
        return copy.deepcopy(module).float().cpu().eval()(planes)[1][0].item()


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 8), (2,)], r"logits of a batch of 2 are \[2, 8\], but the game needs \[2, 7\]"),
        ([(2, 6), (2,)], r"are \[2, 6\], but"),
        ([(7,), (2,)], r"are \[7\], but"),
        ([(2, 7), (2, 3)], r"the value of a batch of 2 is \[2, 3\], but must be \[2\] or \[2, 1\]"),
        ([(2, 7), (2,), ()], r"the auxiliary value of a batch of 2 is \[\]"),
        ([(2, 7)], r"must be \(logits, value\) or"),
    ],
)
def test_a_wrong_shape_is_named(shapes, message):
    with pytest.raises(EvaluationError, match=message):
        from_network(lambda _: [np.zeros(shape) for shape in shapes])(LEAVES)


@pytest.mark.parametrize("outputs", [None, np.zeros((2, 7)), ("many", 0), ([[1], [1, 2]], 0)])
def test_outputs_of_another_kind_are_refused(outputs):
    with pytest.raises(EvaluationError, match="the outputs must be"):
        from_network(lambda _: outputs)(LEAVES)


def test_a_search_refuses_a_logit_too_many():
    wide = from_network(lambda planes: (np.zeros((len(planes), 8)), np.zeros(len(planes))))
    for decide in (
        lambda: Searcher(GAME, wide).search([POSITION]),
        lambda: ismcts_policy(POSITION, wide),
    ):
        with pytest.raises(EvaluationError, match=r"\[1, 8\], but the game needs \[1, 7\]"):
            decide()


def test_the_auxiliary_value_is_passed_on_and_a_lone_value_may_be_a_number():
    answer = from_network(lambda _: (np.zeros((1, 7)), 0.5, [[0.25]]))(LEAVES.between(0, 1))
    assert (answer.values.tolist(), answer.auxiliary.tolist()) == ([0.5], [0.25])


def test_a_module_is_evaluated_as_it_is_now_and_left_as_it_was():
    module = Net()
    module.body[3].eval()
    searcher, modes = Searcher(GAME, module), [each.training for each in module.modules()]
    for bias in (-0.5, 0.5):
        nn.init.constant_(module.body[1].bias, bias)
        assert searcher.search([POSITION])[0].root_v_hat == pytest.approx(
            value_of(module), abs=1e-6
        )
    assert [each.training for each in module.modules()] == modes
    assert module.body[2].num_batches_tracked == 0


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_module_keeps_its_device_and_dtype_in_every_caller(device, dtype):
    module = Net().to(device, dtype)
    analysed = Analyst(GAME, module).analyze(moves="4 3", limits=Limits(nodes=4))
    values = [analysed.root_v_hat, ismcts_policy(POSITION, module).root_v_hat]
    assert values == pytest.approx([value_of(module)] * 2, abs=0.02)


def test_a_module_that_raises_gets_its_mode_back():
    module = nn.Linear(3, 3)
    with pytest.raises(RuntimeError, match="shapes"):
        Searcher(GAME, module).search([POSITION])
    assert module.training
