"""How submissions become forward passes, shown with a network that echoes its input."""

import threading

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from leafpool_search import Evaluations, Leaves, from_network, load_game
from leafpool_search.evaluation.layout import InputLayout, InputTensor, Packing
from leafpool_server.models.devices import CPU
from leafpool_server.models.network_model import NetworkModel
from leafpool_server.models.runtimes import Runtime
from leafpool_server.models.unpacking import Unpacker

GAME = load_game("connect_four")
CELL_WEIGHTS = torch.arange(2 * 6 * 7.0).view(2, 6, 7)


def echo(planes):
    """Sums of whole numbers, which are the same in any batch."""
    columns = (torch.as_tensor(planes) * CELL_WEIGHTS).sum((1, 2))
    return columns + torch.arange(7), columns.sum(1), -columns.sum(1, keepdim=True)


class Plain(Runtime):
    def __init__(self, forward, max_batch):
        super().__init__("test", max_batch)
        self._forward = forward

    def run(self, leaves):
        outputs = self._forward(*leaves.layout.unpack(leaves.inputs))
        return Evaluations.of_outputs(leaves, *(output.numpy() for output in outputs))


def model_of(forward, max_batch=128):
    return NetworkModel(GAME, Plain(forward, max_batch), "test", "test")


def random_part(rng, rows, as_floats):
    legal = [rng.permutation(7)[: rng.integers(1, 8)] for _ in range(rows)]
    offsets = np.cumsum([0, *map(len, legal)], dtype=np.int32)
    inputs = rng.integers(256, size=(rows, GAME.layout.row_bytes), dtype=np.uint8)
    if as_floats:
        inputs = GAME.layout.float_rows([rng.integers(-9, 9, (rows, 2, 6, 7))])
    layout = GAME.layout.as_floats if as_floats else GAME.layout
    return Leaves(layout, inputs, offsets, np.concatenate(legal, dtype=np.int32))


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), min_size=1), st.integers(1, 20))
def test_parts_are_cut_into_passes_and_get_their_own_answers(kinds, max_batch):
    rng, sizes = np.random.default_rng(0), []
    parts = [random_part(rng, *kind) for kind in kinds]
    model = model_of(lambda planes: sizes.append(len(planes)) or echo(planes), max_batch)
    sizes.clear()
    answers = model.submit(parts).result()
    model.close()

    left = [len(part) - start for part in parts for start in range(0, len(part), max_batch)]
    assert sizes == [min(rows, max_batch) for rows in left]
    for part, answer in zip(parts, answers, strict=True):
        expected = from_network(lambda planes: echo(planes)[:2])(part)
        assert answer.logits.tolist() == expected.logits.tolist()
        assert answer.values.tolist() == expected.values.tolist() == (-answer.auxiliary).tolist()
        for array in (answer.logits, answer.values, answer.auxiliary):
            assert array.dtype == np.float32
            assert array.flags.c_contiguous


def test_submissions_run_in_order_on_another_thread_and_fail_alone():
    rng, gate, sizes = np.random.default_rng(0), threading.Event(), []

    def forward(planes):
        gate.wait(timeout=10)
        sizes.append(len(planes))
        if len(planes) == 3:
            raise RuntimeError("out of memory")
        return echo(planes)[:2]

    gate.set()
    model = model_of(forward)
    gate.clear()
    sizes.clear()
    failing, sound = (model.submit([random_part(rng, rows, False)]) for rows in (3, 2))
    assert not failing.done()
    gate.set()
    model.close()

    assert sizes == [3, 2]
    assert str(failing.exception(timeout=0)) == "out of memory"
    assert sound.result(timeout=0)[0].auxiliary is None


_tensors = st.builds(
    InputTensor,
    st.lists(st.integers(1, 9), min_size=1, max_size=3).map(tuple),
    st.from_type(Packing),
)


@given(st.lists(_tensors, min_size=1, max_size=3), st.integers(1, 4))
def test_the_device_unpacks_as_the_library_does(tensors, count):
    layout = InputLayout(tuple(tensors))
    # Small floats, whose bytes serve as bits too.
    rows = (
        np.random.default_rng(0).random((count, layout.row_bytes // 4), np.float32).view(np.uint8)
    )
    actual = Unpacker(CPU)(layout, torch.from_numpy(rows))
    for tensor, expected in zip(actual, layout.unpack(rows), strict=True):
        assert torch.equal(tensor, torch.from_numpy(expected))
