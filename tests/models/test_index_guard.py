"""An index out of range fails its own request, and not the device."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from leafpool_client import Client, ServiceError
from leafpool_search import Leaves, load_game
from leafpool_server.models import loading
from leafpool_server.models.onnx_to_torch.functions import gather_nd
from leafpool_server.models.runtimes.cuda_runtime import CudaRuntime
from leafpool_server.models.runtimes.index_guard import IndexGuard
from support.networks import write_onnx, write_program
from support.server import ServerProcess

GAME = load_game("connect_four")
SIZE = 3  # of the axis that the networks index
WRITERS = {".pt2": write_program, ".onnx": write_onnx}


def _assigned(rows, ids):
    rows = rows.clone()
    rows[torch.arange(rows.shape[0]), ids[:, 0]] = rows.new_zeros(())
    return rows


def _asserted(rows, ids):
    torch._assert_async(((ids >= 0) & (ids < SIZE)).all(), "an id is out of range")
    return rows


# Each takes a table [SIZE, 8], a row of scores [B, SIZE] and ids [B, 1].
FROM_THE_START = {
    "embedding": lambda table, rows, ids: functional.embedding(ids, table),
    "embedding_bag": lambda table, rows, ids: functional.embedding_bag(ids, table),
    "index_select": lambda table, rows, ids: table.T.index_select(-1, ids[:, 0]).T,
    "gather": lambda table, rows, ids: rows.gather(1, ids),
    "one_hot": lambda table, rows, ids: functional.one_hot(ids, SIZE) * rows[:, None],
    "scatter": lambda table, rows, ids: rows.scatter(1, ids, 0.0),
    "scatter_add_": lambda table, rows, ids: rows.clone().scatter_add_(1, ids, rows),
    "index_add": lambda table, rows, ids: rows + table[:, 0].index_add(0, ids[:, 0], rows[:, 0]),
    "assertion": lambda table, rows, ids: _asserted(rows, ids),
    "vmap": lambda table, rows, ids: torch.vmap(functional.embedding, (1, None), 1)(ids, table),
}
FROM_EITHER_END = {
    "index": lambda table, rows, ids: table[ids],
    "later axis": lambda table, rows, ids: table.T[:, ids[:, 0]].T,
    "after a mask": lambda table, rows, ids: table.T[None][table.T[None, :, 0] == table[0, 0], ids],
    "integers": lambda table, rows, ids: (9 * table).long()[ids].float(),
    "assignment": lambda table, rows, ids: _assigned(rows, ids),
    "index_fill": lambda table, rows, ids: rows + table[:, 0].index_fill(0, ids[:, 0], 0.0),
    "take": lambda table, rows, ids: table[:, 0].take(ids),
    "take_along_dim": lambda table, rows, ids: table[:, 0].take_along_dim(ids[:, 0])[:, None],
}
LOOKUPS = FROM_THE_START | FROM_EITHER_END
CASES = [(name, ".pt2") for name in LOOKUPS]
CASES += [(name, ".onnx") for name in ("embedding", "gather", "integers", "later axis")]


class Indexing(nn.Module):
    """Its id is the first number of its input."""

    def __init__(self, lookup):
        super().__init__()
        self.lookup = lookup
        self.table = nn.Parameter(torch.rand(SIZE, 8, generator=torch.Generator().manual_seed(0)))
        self.eval()

    def forward(self, planes):
        numbers = planes.flatten(1)
        rows = numbers[:, 1 : SIZE + 1] + self.table[:, 0]
        value = self.lookup(self.table, rows, numbers[:, :1].long()).flatten(1).mean(1)
        return numbers[:, :7], (value / 9).tanh()


def planes_with(ids):
    planes = np.zeros((len(ids), *GAME.layout.tensors[0].shape), np.float32)
    planes[:, 0, 0, 0] = ids
    return planes


def values_of(network, ids):
    return network(torch.from_numpy(planes_with(ids)))[1].detach().numpy()


def runtime_of(network, suffix, device, folder):
    path = WRITERS[suffix](network, GAME, folder / f"net{suffix}")
    module = loading.read_network(path, GAME).to_torch()
    return CudaRuntime(GAME, module, torch.device(device), "float32", max_batch=8)


@pytest.mark.parametrize(("name", "suffix"), CASES)
def test_an_index_out_of_range_fails_its_pass_alone(name, suffix, device, tmp_path):
    if name == "vmap" and torch.__version__ < "2.13":
        pytest.skip("this torch may not be able to save a vmap")
    network = Indexing(LOOKUPS[name])
    runtime = runtime_of(network, suffix, device, tmp_path)

    def run(ids):
        inputs, offsets = GAME.layout.float_rows([planes_with(ids)]), np.arange(3, dtype=np.int32)
        return runtime.run(Leaves(GAME.layout.as_floats, inputs, offsets, offsets[:2])).values

    lowest = -SIZE if name in FROM_EITHER_END or suffix == ".onnx" else 0
    for bad in (SIZE, lowest - 1, 1e12):
        with pytest.raises(IndexError, match="the network's input"):
            run([1, bad])
        assert run([lowest, SIZE - 1]) == pytest.approx(values_of(network, [0, SIZE - 1]), 1e-5)


def test_each_coordinate_of_a_point_has_its_own_range():
    graph, flag = torch.fx.Graph(), torch.zeros(())
    graph.output(graph.call_function(gather_nd, (graph.placeholder("x"), graph.placeholder("at"))))
    IndexGuard(flag).protect(module := torch.fx.GraphModule({}, graph))
    table = torch.arange(6).view(2, 3)
    assert (module(table, torch.tensor([[1, 2], [-2, -2]])).tolist(), flag) == ([5, 1], 0)
    module(table, torch.tensor([[2, 1]]))
    assert flag


def test_a_captured_pass_fails_in_the_same_way(device, tmp_path):
    network = Indexing(lambda table, rows, ids: table[SIZE * ids])
    runtime = runtime_of(network, ".pt2", device, tmp_path)
    inputs, offsets = np.zeros((2, GAME.layout.row_bytes), np.uint8), np.arange(3, dtype=np.int32)
    leaves = Leaves(GAME.layout, inputs, offsets, offsets[:2])
    inputs[1, 0] = 1  # This is the first bit of the planes.
    with pytest.raises(IndexError, match="the network's input"):
        runtime.run(leaves)
    inputs[1, 0] = 0
    assert runtime.run(leaves).values == pytest.approx(values_of(network, [0, 0]), 1e-5)


@pytest.mark.slow
def test_a_server_fails_only_the_request_with_the_bad_id(device, tmp_path):
    network = Indexing(LOOKUPS["embedding"])
    path = write_onnx(network, GAME, tmp_path / "net.onnx")
    flags = "--game=connect_four", f"--model=connect_four={path}", f"--device={device}"
    with ServerProcess(*flags, "--cache-mb=0") as server, Client(server.address) as client:

        def ask(number):
            try:
                return client.evaluate_tensors("connect_four", planes_with([number])).values[0]
            except ServiceError as error:
                return error.code

        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(ask, [0, 1, 2, SIZE] * 8))
        expected = [pytest.approx(each, abs=1e-3) for each in values_of(network, [0, 1, 2])]
        assert answers == [*expected, grpc.StatusCode.INTERNAL] * 8
        assert client.search("connect_four").stats.network_evaluations > 0
        assert f"on {device}" in server.log
