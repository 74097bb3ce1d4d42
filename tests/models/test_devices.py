"""The paths that a GPU takes. A test with a `device` runs on the CPU, and on CUDA if it can."""

import gc
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from leafpool_search import Leaves, from_network, load_game
from leafpool_server.models.checkpoint import load_checkpoint
from leafpool_server.models.loading import BUNDLED, read_network
from leafpool_server.models.network_model import NetworkModel
from leafpool_server.models.runtimes.cuda_graphs import POOLED_STREAMS, unshared_stream
from leafpool_server.models.runtimes.cuda_runtime import CudaRuntime
from leafpool_server.models.runtimes.staging import padded_sizes
from leafpool_server.models.samples import sample_positions
from leafpool_server.models.trainable import seeded, trace
from support.networks import on_arrays, write_program
from support.positions import random_moves

SHOGI = load_game("shogi")


@pytest.fixture(scope="module")
def leaves():
    return SHOGI.leaves([SHOGI.position(moves=random_moves(SHOGI, i, 12)) for i in range(50)])


@pytest.fixture(scope="module")
def unbatched(leaves):
    return from_network(on_arrays(seeded(SHOGI).eval()))(leaves)


def model(device, precision):
    runtime = CudaRuntime(SHOGI, trace(seeded(SHOGI), 2), torch.device(device), precision, 20)
    return NetworkModel(SHOGI, runtime, "seeded", "test")


def test_padded_sizes():
    assert padded_sizes(600) == [8, 16, 32, 64, 128, 256, 384, 512, 600]
    assert padded_sizes(3) == [3]
    assert len(padded_sizes(16384)) < 50


def test_no_two_living_models_capture_on_one_stream(monkeypatch):
    class Owner:
        pass

    pool = itertools.cycle(range(POOLED_STREAMS))
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: next(pool))
    owners = [Owner() for _ in range(POOLED_STREAMS)]
    assert [unshared_stream(each, "cuda") for each in owners] == list(range(POOLED_STREAMS))
    assert unshared_stream(Owner(), "cuda") is None
    del owners[5]
    assert unshared_stream(Owner(), "cuda") == 5


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-3), ("float16", 2e-2)])
def test_overlapping_padded_batches_match_unbatched_float32(
    leaves, unbatched, device, precision, tolerance
):
    served = model(device, precision)
    cuts = [(0, 1), (1, 10), (10, 18), (0, 50), (49, 50)]
    answers = [served.submit([leaves.between(*cut)]) for cut in cuts]
    for (start, stop), answer in zip(cuts, answers, strict=True):
        (evaluations,) = answer.result()
        logits = unbatched.logits[leaves.offsets[start] : leaves.offsets[stop]]
        assert evaluations.logits == pytest.approx(logits, abs=tolerance)
        assert evaluations.values == pytest.approx(unbatched.values[start:stop], abs=tolerance)
    served.close()
    assert np.ptp(unbatched.logits) > 10 * tolerance


def test_raw_tensors_are_served_beside_packed_rows(leaves, unbatched, device):
    floats = SHOGI.layout.float_rows(SHOGI.layout.unpack(leaves.inputs))
    raw = Leaves(SHOGI.layout.as_floats, floats, leaves.offsets, leaves.actions)
    served = model(device, "float32")
    for evaluations in served.submit([leaves, raw]).result():
        assert evaluations.logits == pytest.approx(unbatched.logits, abs=2e-3)
    served.close()


@pytest.mark.parametrize("name", ["connect_four", "leduc_poker", "shogi"])
def test_a_trained_model_in_float16_stays_near_float32(name, device, load):
    game = load_game(name)
    leaves = game.leaves(sample_positions(game, 16))
    network = load_checkpoint(BUNDLED / f"{name}.safetensors", game).eval()
    exact = from_network(on_arrays(network))(leaves)
    half = load(game, None, device=device, precision="float16", max_batch=8).evaluate(leaves)
    assert half.logits == pytest.approx(exact.logits, abs=0.1)
    assert half.values == pytest.approx(exact.values, abs=0.02)


def test_threads_share_a_model_while_other_versions_come_and_go(leaves, unbatched, device):
    served, done = model(device, "float32"), threading.Event()

    def ask(start):
        part = leaves.between(start, start + 3)
        logits = unbatched.logits[leaves.offsets[start] : leaves.offsets[start + 3]]
        is_last = False
        while not is_last:
            is_last = done.is_set()
            assert served.evaluate(part).logits == pytest.approx(logits, abs=2e-3)

    with ThreadPoolExecutor() as pool:
        askers = [pool.submit(ask, start) for start in (0, 10, 20)]
        try:
            for _ in range(2):
                model(device, "float32").close()
                gc.collect()
        finally:
            done.set()
    served.close()
    for asker in askers:
        asker.result()


class Scratch(nn.Module):
    def __init__(self, writes):
        super().__init__()
        self.writes = writes
        self.register_buffer("total", torch.zeros(()))

    def forward(self, board, hands):
        total = self.total.copy_(hands.sum()) if self.writes else hands.sum()
        return board.flatten(1)[:, : SHOGI.logit_count], (board.sum((1, 2, 3)) / total).tanh()


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize(("writes", "streams"), [(False, 2), (True, 1)])
def test_passes_run_at_once_unless_they_write_to_a_weight(writes, streams, device, tmp_path):
    path = write_program(Scratch(writes).eval(), SHOGI, tmp_path / "net.pt2")
    module = read_network(path, SHOGI).to_torch()
    runtime = CudaRuntime(SHOGI, module, torch.device(device), "float32", max_batch=8)
    assert len({lane.stream for lane in runtime._lanes}) == streams
    runtime.close()
