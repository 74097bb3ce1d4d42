"""Networks as users bring them, and the files that they save them in."""

import warnings

import torch
from torch import nn
from torch.export import Dim

DYNAMIC = Dim("batch")


class TwoStems(nn.Module):
    """A shogi network whose stem is a normalized sum of convolutions, as dlshogi's is."""

    def __init__(self, activation, channels=16):
        super().__init__()
        torch.manual_seed(0)
        self.board, self.hands = nn.Conv2d(62, channels, 3, padding=1), nn.Conv2d(57, channels, 1)
        self.convs = nn.ModuleList(nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.norms = nn.ModuleList(nn.BatchNorm2d(channels) for _ in range(3))
        self.policy, self.value = nn.Conv2d(channels, 27, 1), nn.Linear(81 * channels, 1)
        self.activation = activation
        for norm in self.norms:
            for statistic in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                statistic.data.uniform_(0.1, 1)
        self.eval()

    def forward(self, board, hands):
        planes = self.activation(self.norms[0](self.board(board) + self.hands(hands)))
        change = self.activation(self.norms[1](self.convs[0](planes)))
        planes = self.activation(self.norms[2](self.convs[1](change)) + planes)
        return self.policy(planes).flatten(1), self.value(planes.flatten(1)).tanh()


def zeros(game):
    return tuple(torch.zeros(2, *tensor.shape) for tensor in game.layout.tensors)


def write_program(module, game, path, batch=DYNAMIC):
    inputs, shapes = zeros(game), torch.export.ShapesCollection()
    for tensor in inputs:
        shapes[tensor] = {0: batch}
    torch.export.save(torch.export.export(module, inputs, dynamic_shapes=shapes), path)
    return path


def write_onnx(module, game, path, opset=17):
    names = [f"planes{number}" for number in range(len(game.layout.tensors))]
    axes = {name: {0: "batch"} for name in names}
    with warnings.catch_warnings(action="ignore"):
        options = {"input_names": names, "dynamic_axes": axes, "opset_version": opset}
        torch.onnx.export(module, zeros(game), path, dynamo=False, **options)
    return path


def on_arrays(module):
    return lambda *inputs: [out.detach().numpy() for out in module(*map(torch.from_numpy, inputs))]
