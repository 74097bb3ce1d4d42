"""An id past the end of a table fails its own row, and not the device."""

import numpy as np
import pytest
import torch
from torch import nn

from leafpool_search import Leaves, load_game
from leafpool_server.models import loading
from leafpool_server.models.runtimes.cuda_runtime import CudaRuntime
from support.networks import write_onnx, write_program

GAME = load_game("connect_four")


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(3, 8)

    def forward(self, planes):
        outputs = self.table(planes.flatten(1).long()).mean(1)
        return outputs[:, :7], outputs[:, 7]


@pytest.mark.parametrize(("write", "name"), [(write_program, "net.pt2"), (write_onnx, "net.onnx")])
def test_an_id_out_of_range_gives_nan_in_its_row_alone(write, name, device, tmp_path):
    network = Tokens().eval()
    module = loading.read_network(write(network, GAME, tmp_path / name), GAME).to_torch()
    runtime = CudaRuntime(GAME, module, torch.device(device), "float32", max_batch=8)
    planes = np.ones((4, *GAME.layout.tensors[0].shape), np.float32)
    planes[:, 0, 0, 0] = [2, 3, 0, -9]
    inputs, offsets = GAME.layout.float_rows([planes]), np.arange(5, dtype=np.int32)
    values = runtime.run(Leaves(GAME.layout.as_floats, inputs, offsets, offsets[:4])).values
    assert np.isnan(values).tolist() == [False, True, False, True]
    expected = network(torch.from_numpy(planes[::2]))[1].detach().numpy()
    np.testing.assert_allclose(values[::2], expected, rtol=1e-5)
