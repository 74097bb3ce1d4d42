"""Quantization: when it is the default, what it calibrates on, and what it refuses."""

import numpy as np
import pytest
import torch
from torch import nn

from leafpool_search import Evaluations, load_game
from leafpool_server.models import ModelError, loading
from leafpool_server.models.runtimes.accuracy import Accuracy
from leafpool_server.models.samples import blank_leaves
from support.networks import write_onnx
from support.selfplay import played

CONNECT_FOUR = load_game("connect_four")


class Outlier(nn.Module):
    """One channel, which the heads ignore, is so large that the others round to zero."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.trunk, self.policy, self.value = nn.Linear(84, 16), nn.Linear(15, 7), nn.Linear(15, 1)
        self.trunk.weight.data[0] = 1000
        self.policy.bias.data.zero_()

    def forward(self, planes):
        features = self.trunk(planes.flatten(1)).relu()[:, 1:]
        return self.policy(features), self.value(features).tanh()


def test_a_network_that_it_ruins_is_refused_with_the_figures(load, tmp_path):
    path = write_onnx(Outlier().eval(), CONNECT_FOUR, tmp_path / "net.onnx")
    for _ in ("converted", "from the disk cache"):
        with pytest.raises(ModelError, match=r"int8 ruins this network: the top move .* in \d+"):
            load(CONNECT_FOUR, path, precision="int8")


def test_it_is_the_default_for_a_bundled_network_but_never_for_a_users_file(load):
    assert " int8 " in load(CONNECT_FOUR, None).description
    assert " float32 " in load(CONNECT_FOUR, None, precision="float32").description
    same_file = load(CONNECT_FOUR, loading.BUNDLED / "connect_four.safetensors")
    assert "int8" not in same_file.description


def test_a_row_gets_the_same_answer_in_any_batch(load, leaves_of):
    model, leaves = load(CONNECT_FOUR, None), leaves_of(CONNECT_FOUR, 24)
    alone = Evaluations.join([model.evaluate(leaves.between(n, n + 1)) for n in range(24)])
    assert model.evaluate(leaves).logits == pytest.approx(alone.logits, abs=1e-5)


def test_it_calibrates_on_shards_of_its_own_game(load, server, tmp_path, leaves_of):
    played(tmp_path, "connect_four", "--server", server.address, "--games", 40, "--first-seed", 0)
    exact, seeded, calibrated = (
        load(CONNECT_FOUR, None, **options).evaluate(leaves := leaves_of(CONNECT_FOUR, 24))
        for options in (
            {"precision": "float32"},
            {},
            {"precision": "int8", "calibration": tmp_path},
        )
    )
    assert calibrated.logits.tolist() != seeded.logits.tolist()
    assert Accuracy.of(leaves, calibrated, exact).acceptable
    leduc, options = load_game("leduc_poker"), {"precision": "int8", "calibration": tmp_path}
    assert " int8 " in load(leduc, None, **options).description
    with pytest.raises(ModelError, match="holds no self-play games of leduc_poker"):
        load(leduc, loading.BUNDLED / "leduc_poker.safetensors", **options)


def test_accuracy_by_hand():
    leaves = blank_leaves(CONNECT_FOUR, 3)
    leaves.offsets = np.array([0, 2, 4, 6])
    exact = Evaluations(np.array([1, 0, 1, 0, 5, 5]), np.array([0.5, 0, 0]))
    actual = Evaluations(np.array([2, 0, 0, 1, 0, 1]), np.array([0.2, 0.3, 0]))
    assert Accuracy.of(leaves, actual, exact) == pytest.approx((2 / 3, 0.2))  # a tie is no error
