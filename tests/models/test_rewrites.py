"""Programs that folding, fusion, channels-last memory or a CUDA graph could get wrong."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from leafpool_search import load_game
from leafpool_server.models import ModelError, loading
from leafpool_server.models.runtimes import fusion
from leafpool_server.models.runtimes.cuda_runtime import CudaRuntime
from support.networks import on_arrays, write_program

GAME = load_game("connect_four")


class Around(nn.Module):
    """`body` may use a second convolution and a normalization on the planes of a stem."""

    def __init__(self, body):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.stem = body, nn.Conv2d(2, 8, 3, padding=1)
        self.conv, self.norm = nn.Conv2d(8, 8, 3, padding="same"), nn.BatchNorm2d(8, affine=False)
        self.norm.running_mean.uniform_()
        self.heads = nn.Linear(8 * 6 * 7, 8)
        self.eval()

    def forward(self, planes):
        outputs = self.heads(self.body(self, self.stem(planes)).flatten(1))
        return outputs[:, :7], outputs[:, 7]


def read_before_its_normalization(net, x):
    y = net.conv(x)
    return net.norm(y).relu() + y


def shares_its_weights(net, x):
    return net.conv(net.norm(net.conv(x)).relu())


def input_overwritten_before_the_activation(net, x):
    y = net.conv(x)
    return (y + x.relu_()).relu()


def summed_into_the_residual(net, x):
    y = net.conv(x)
    x += y
    return x.relu() + x


def scaled_sum(net, x):
    return torch.add(net.conv(x), x, alpha=3).relu()


def broadcast_residual(net, x):
    return functional.gelu(net.conv(x) + x.mean((2, 3), keepdim=True))


def viewed_flat(net, x):
    return net.conv(x).relu().view(x.shape[0], -1)


def written_through_a_view(net, x):
    x.view(x.shape[0], -1).mul_(3)
    return x


def makes_a_tensor(net, x):
    return x + torch.arange(7) + torch.tensor([1.0, 2, 3, 4, 5, 6]).view(6, 1)


def reads_on_the_host(net, x):
    return torch.cond(x.isfinite().all(), torch.sin, torch.cos, [x])


def masks_on_the_host(net, x):
    return x + 0 * x[x > 0].sum()


def runtime_of(body, folder, device, precision):
    path = write_program(Around(body), GAME, folder / "net.pt2")
    module = loading.read_network(path, GAME).to_torch()
    return CudaRuntime(GAME, module, torch.device(device), precision, max_batch=8)


@pytest.mark.parametrize(
    "body",
    [
        read_before_its_normalization,
        shares_its_weights,
        input_overwritten_before_the_activation,
        summed_into_the_residual,
        scaled_sum,
        broadcast_residual,
        viewed_flat,
        written_through_a_view,
        makes_a_tensor,
        reads_on_the_host,
        masks_on_the_host,
    ],
)
def test_the_answers_do_not_change(body, device, tmp_path, assert_evaluates_as):
    runtime = runtime_of(body, tmp_path, device, "float32")
    assert_evaluates_as(runtime, GAME, on_arrays(Around(body)))
    captured = device == "cuda" and not body.__name__.endswith("on_the_host")
    assert ("CUDA graphs" in runtime.summary) == captured


def test_a_block_with_autocast_off_stays_in_float32(device, tmp_path, assert_evaluates_as):
    def body(net, x):
        with torch.autocast("cpu", enabled=False):
            return net.conv(x.float() * 1e6) / 1e6  # beyond float16

    runtime = runtime_of(body, tmp_path, device, "float16")
    assert_evaluates_as(runtime, GAME, on_arrays(Around(body)), tolerance=0.01)


def test_activations_that_overflow_float16_are_refused(device, tmp_path, load):
    network = Around(lambda net, x: net.conv(x * 1e3 * 1e3).relu() / 1e3 / 1e3)
    path = write_program(network, GAME, tmp_path / "net.pt2")
    with pytest.raises(ModelError, match="overflows in float16"):
        load(GAME, path, device=device, precision="float16", max_batch=8)


def test_without_a_compiler_it_runs_unfused(device, tmp_path, monkeypatch, assert_evaluates_as):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr(fusion, "_finish", no_compiler)
    monkeypatch.setattr(fusion, "_compiled_finish", no_compiler)
    runtime = runtime_of(broadcast_residual, tmp_path, device, "float32")
    assert_evaluates_as(runtime, GAME, on_arrays(Around(broadcast_residual)))
    assert runtime.warnings[0].endswith("slower: Failed to find C compiler.")
