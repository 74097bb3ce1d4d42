"""Programs from `torch.export`."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.export import Dim

from leafpool_search import load_game
from leafpool_server.models import ModelError
from support.networks import DYNAMIC, on_arrays, write_program

CONNECT_FOUR, SHOGI = load_game("connect_four"), load_game("shogi")


class Tiny(nn.Module):
    """`heads` makes the outputs from eight numbers per position."""

    def __init__(self, heads=lambda out: (out[:, :7], out[:, 7:])):
        super().__init__()
        torch.manual_seed(0)
        self.heads = heads
        self.tower = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4))
        self.linear = nn.Linear(4 * 6 * 7, 8)
        self.eval()

    def forward(self, planes):
        return self.heads(3 * self.linear(self.tower(planes).float().view(planes.shape[0], -1)))


class Frozen(Tiny):
    """Its layers are exported as a graph within the graph."""

    @torch.no_grad()
    def forward(self, planes):
        return super().forward(planes)


@pytest.fixture
def export(tmp_path):
    return lambda module, game=CONNECT_FOUR, batch=DYNAMIC: write_program(
        module, game, tmp_path / "net.pt2", batch
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 1e-4), ("bfloat16", 0.05)])
@pytest.mark.slow
def test_a_program_keeps_its_precision_unless_told(
    precision, tolerance, load, export, assert_evaluates_as
):
    model = load(CONNECT_FOUR, export(Tiny()), precision=precision)
    error = assert_evaluates_as(model, CONNECT_FOUR, on_arrays(Tiny()), tolerance)
    assert (error > 1e-5) == (precision != "auto")


def test_a_nested_graph_runs_in_half_precision(device, load, export, assert_evaluates_as):
    model = load(CONNECT_FOUR, export(Frozen()), device=device, precision="float16")
    assert_evaluates_as(model, CONNECT_FOUR, on_arrays(Tiny()), tolerance=0.01)


@pytest.mark.slow
def test_batches_stay_within_the_exported_range(load, export, assert_evaluates_as):
    model = load(CONNECT_FOUR, export(Tiny(), batch=Dim("batch", max=10)), max_batch=64)
    assert model.max_batch == 10
    assert_evaluates_as(model, CONNECT_FOUR, on_arrays(Tiny()))


def test_several_threads_may_load_at_once(load, export):
    with ThreadPoolExecutor(3) as pool:
        models = pool.map(load, [CONNECT_FOUR] * 3, [export(Tiny())] * 3)
    assert len({model.version for model in models}) == 1


@pytest.mark.slow
def test_a_third_output_is_the_auxiliary_value(load, export, leaves_of):
    network = Tiny(lambda out: (out[:, :7], out[:, 7], 2 * out[:, 7]))
    evaluations = load(CONNECT_FOUR, export(network)).evaluate(leaves_of(CONNECT_FOUR, 5))
    assert evaluations.auxiliary.tolist() == (2 * evaluations.values).tolist()


@pytest.mark.parametrize(
    ("network", "batch", "cause"),
    [
        (Tiny(), None, "batch axis is fixed at 2"),
        (Tiny().train(), DYNAMIC, "batch_norm is in training mode"),
        (Frozen().train(), DYNAMIC, "batch_norm is in training mode"),
        (Tiny(lambda out: {"p": out[:, :7], "v": out[:, 7]}), DYNAMIC, "not in a dictionary"),
        (Tiny(lambda out: out), DYNAMIC, r"must be \(logits, value\)"),
        (Tiny(lambda out: (out, out[:, 7])), DYNAMIC, r"\[1, 8\], but connect_four needs \[1, 7\]"),
        (Tiny(lambda out: (out[:, :7], out[:, 5:])), DYNAMIC, r"value .* is \[1, 3\]"),
        (Tiny(lambda out: (out[:, :7], out[:1, 7])), DYNAMIC, r"value of a batch of 4 is \[1\]"),
    ],
)
def test_a_program_that_does_not_fit_is_refused(network, batch, cause, load, export):
    with pytest.raises(ModelError, match=cause):
        load(CONNECT_FOUR, export(network, batch=batch))


def test_a_program_for_another_game_is_refused(load, export):
    with pytest.raises(
        ModelError, match=r"are \[B, 2, 6, 7\], but shogi gives \[B, 62, 9, 9\] and"
    ):
        load(SHOGI, export(Tiny()))


def test_half_an_archive_is_refused(load, export):
    path = export(Tiny())
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(ModelError, match="not a whole"):
        load(CONNECT_FOUR, path)


def test_a_state_dict_is_refused(load, tmp_path):
    torch.save(Tiny().state_dict(), tmp_path / "net.pt2")
    with pytest.raises(ModelError, match=r"from torch\.export\.save"):
        load(CONNECT_FOUR, tmp_path / "net.pt2")


class Masked(Tiny):
    """On an empty board no square may be attended to, which ONNX computes otherwise."""

    def forward(self, planes):
        squares = self.tower(planes).flatten(2).transpose(1, 2)
        occupied = planes.sum(1).flatten(1).unsqueeze(1) > 0
        mixed = nn.functional.scaled_dot_product_attention(squares, squares, squares, occupied)
        return self.heads(self.linear(mixed.flatten(1)))


def test_a_program_that_onnx_computes_otherwise_stays_in_torch(load, export, assert_evaluates_as):
    model = load(CONNECT_FOUR, export(Masked()))
    assert_evaluates_as(model, CONNECT_FOUR, on_arrays(Masked()))
    assert "(torch" in model.description
