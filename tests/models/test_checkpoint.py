"""The built-in networks and their files."""

import dataclasses

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

from leafpool_search import Leaves, load_game
from leafpool_server.models import ModelError, trainable
from leafpool_server.models.architecture import Architecture
from leafpool_server.models.checkpoint import load_checkpoint, save_checkpoint

CONNECT_FOUR, SHOGI = load_game("connect_four"), load_game("shogi")
SMALL = Architecture(channels=12, blocks=2)


def train(network, inputs, steps):
    """Fit random targets, which also moves the normalizations. Returns each step's loss."""
    tensors = [torch.from_numpy(array) for array in inputs]
    generator = torch.Generator().manual_seed(0)
    actions = torch.randint(7, (len(tensors[0]),), generator=generator)
    optimizer, losses = torch.optim.SGD(network.parameters(), 0.05, momentum=0.9), []
    for _ in range(steps):
        logits, values = network(*tensors)
        loss = torch.nn.functional.cross_entropy(logits, actions)
        loss += (values - (actions / 3 - 1)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.fixture
def path(tmp_path):
    save_checkpoint(
        trainable.seeded(CONNECT_FOUR, architecture=SMALL), tmp_path / "net.safetensors"
    )
    return tmp_path / "net.safetensors"


@pytest.mark.parametrize(
    ("game", "name"), [(CONNECT_FOUR, "resnet"), (SHOGI, "resnet"), (CONNECT_FOUR, "mlp")]
)
@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [pytest.param("auto", 1e-4, marks=pytest.mark.slow), ("float16", 0.01), ("bfloat16", 0.08)],
)
def test_a_served_checkpoint_matches_the_network_that_was_trained(
    game, name, precision, tolerance, load, leaves_of, assert_evaluates_as, path
):
    network = trainable.seeded(game, architecture=dataclasses.replace(SMALL, name=name))
    train(network, game.layout.unpack(leaves_of(game, 24).inputs), steps=10)
    save_checkpoint(network, path)

    @torch.no_grad()
    def unfolded(*inputs):
        return [output.numpy() for output in network.eval()(*map(torch.from_numpy, inputs))]

    model = load(game, path, precision=precision, max_batch=20)
    error = assert_evaluates_as(model, game, unfolded, tolerance)
    assert (error > 1e-5) == (precision != "auto")


def test_training_goes_on_from_a_checkpoint(path, leaves_of):
    inputs = CONNECT_FOUR.layout.unpack(leaves_of(CONNECT_FOUR, 24).inputs)
    losses = train(load_checkpoint(path, CONNECT_FOUR), inputs, steps=40)
    assert losses[-1] < losses[0] / 2


def test_shogi_logits_are_planes_over_the_squares():
    """A change on one square reaches only the labels whose destinations are near it."""
    network = trainable.seeded(SHOGI, architecture=Architecture(blocks=1)).eval()
    board, hands = torch.zeros(2, 62, 9, 9), torch.zeros(2, 57, 9, 9)
    board[1, :, 0, 8] = 1
    logits, _ = network(board, hands)
    changed = ((logits[0] - logits[1]).abs() > 1e-6).view(27, 9, 9).any(0)
    assert changed[0, 8]
    assert changed.sum() == changed[:4, 5:].sum()


@pytest.mark.slow
def test_an_input_that_is_not_finite_spoils_only_its_own_row(load, path):
    planes = np.zeros((32, 2, 6, 7), np.float32)
    planes[5] = np.nan
    layout, offsets = CONNECT_FOUR.layout, np.arange(33, dtype=np.int32)
    leaves = Leaves(layout.as_floats, layout.float_rows([planes]), offsets, 0 * offsets[1:])
    evaluations = load(CONNECT_FOUR, path).evaluate(leaves)
    assert np.flatnonzero(~np.isfinite(evaluations.logits + evaluations.values)).tolist() == [5]


@pytest.mark.parametrize(
    ("metadata", "weights", "cause"),
    [
        ({"format": "pt"}, {}, "not a Leafpool checkpoint"),
        ({"format_version": "2"}, {}, "format version 2"),
        ({"game": "shogi"}, {}, "for shogi, not for connect_four"),
        ({"architecture": '{"channels": 2000, "blocks": 2}'}, {}, "weights do not fit"),
        ({"architecture": '{"channels": 12, "blocks": -1}'}, {}, "blocks: -1"),
        ({"architecture": '{"name": "lstm"}'}, {}, "'lstm' is not one of"),
        ({"architecture": '{"heads": 8}'}, {}, "architecture: .*heads"),
        ({"architecture": "resnet"}, {}, "architecture: Expecting value"),
        ({}, {"stem.norm.bias": torch.full((12,), torch.nan)}, "stem.norm.bias is not finite"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(metadata, weights, cause, load, path):
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() | metadata
    weights = safetensors.torch.load(path.read_bytes()) | weights
    path.write_bytes(safetensors.torch.save(weights, metadata))
    with pytest.raises(ModelError, match=cause):
        load(CONNECT_FOUR, path)


def test_a_weight_that_float16_cannot_hold_is_refused(load, path):
    network = load_checkpoint(path, CONNECT_FOUR)
    network.value.hidden.weight.data.fill_(1e5)
    save_checkpoint(network, path)
    with pytest.raises(
        ModelError, match=r"precision: the weight value\.hidden\.weight is too large"
    ):
        load(CONNECT_FOUR, path, precision="float16")


def test_half_a_checkpoint_is_refused(load, path):
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ModelError, match="not a whole safetensors file"):
        load(CONNECT_FOUR, path)


def test_a_half_copied_checkpoint_of_full_length_is_refused(load, path):
    path.write_bytes(path.read_bytes()[:-5000] + bytes(5000))
    with pytest.raises(ModelError, match="do not match the checksum"):
        load(CONNECT_FOUR, path)


def test_a_checkpoint_with_no_checksum_opens(path):
    weights = load_checkpoint(path, CONNECT_FOUR).state_dict()
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    del metadata["data_sha256"]
    path.write_bytes(safetensors.torch.save(weights, metadata))
    torch.testing.assert_close(load_checkpoint(path, CONNECT_FOUR).state_dict(), weights)
