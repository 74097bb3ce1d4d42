"""A convolutional residual tower with a policy head and a value head, for board games."""

import math

import torch
from torch import Tensor, nn

from leafpool_search import Game
from leafpool_server.models.architecture import Architecture, planes_shape, takes_planes
from leafpool_server.models.base import ModelError
from leafpool_server.models.trainable import Trainable

POLICY_CHANNELS = 8
VALUE_UNITS = 64
# Games whose action is `plane * squares + square`, so that a convolution can give the logits.
GAMES_WITH_POLICY_PLANES = {"shogi"}


class NormalizedConv(nn.Module):
    """A convolution that keeps the board's size, then batch normalization."""

    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, planes: Tensor) -> Tensor:
        normalized: Tensor = self.norm(self.conv(planes))
        return normalized


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = NormalizedConv(channels, channels)
        self.second = NormalizedConv(channels, channels)

    def forward(self, planes: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(planes).relu_())
        return change.add_(planes).relu_()


class PlanePolicy(nn.Module):
    """One plane of logits for each kind of move, and a bias for each logit."""

    def __init__(self, channels: int, squares: int, logits: int) -> None:
        super().__init__()
        self.planes = nn.Linear(channels, logits // squares, bias=False)
        self.bias = nn.Parameter(torch.zeros(logits))

    def forward(self, squares: Tensor) -> Tensor:
        logits: Tensor = self.planes(squares).transpose(1, 2).flatten(1)
        return logits + self.bias


class CellPolicy(nn.Module):
    """A logit for each square, and a last one, such as a pass, from the average over the board."""

    def __init__(self, channels: int, squares: int, logits: int) -> None:
        super().__init__()
        self.cells = PlanePolicy(channels, squares, squares)
        self.last = nn.Linear(channels, logits - squares)

    def forward(self, squares: Tensor) -> Tensor:
        return torch.cat([self.cells(squares), self.last(squares.mean(1))], 1)


def _dense_policy(channels: int, squares: int, logits: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(channels, POLICY_CHANNELS),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(POLICY_CHANNELS * squares, logits),
    )


def _policy_head(game: Game, channels: int, squares: int) -> nn.Module:
    """Return a head that shares its weights among the squares, where the logits are known to
    follow them. A channels-last game has pgx's order: the squares row by row, and then a pass.
    """
    logits = game.logit_count
    like_pgx = all(tensor.channels_last for tensor in game.layout.tensors)
    if game.name in GAMES_WITH_POLICY_PLANES or (like_pgx and logits == squares):
        return PlanePolicy(channels, squares, logits)
    if like_pgx and logits == squares + 1:
        return CellPolicy(channels, squares, logits)
    return _dense_policy(channels, squares, logits)


class PooledValue(nn.Module):
    """Averages features over the board, so that what is learned on one square holds on all."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.features = nn.Linear(channels, channels)
        # The averages vary little between positions, so they are scaled up again.
        self.norm = nn.BatchNorm1d(channels)
        self.hidden = nn.Linear(channels, VALUE_UNITS)
        self.output = nn.Linear(VALUE_UNITS, 1)

    def forward(self, squares: Tensor) -> Tensor:
        pooled = self.norm(self.features(squares).relu_().mean(1))
        values: Tensor = self.output(self.hidden(pooled).relu_())
        return values.squeeze(1).tanh()


class ResNet(Trainable):
    def __init__(self, game: Game, architecture: Architecture) -> None:
        super().__init__(game, architecture)
        if not takes_planes(game):
            raise ModelError(f"a resnet takes planes, which {game.name} does not give")
        shapes = [planes_shape(tensor) for tensor in game.layout.tensors]
        planes, board = sum(shape[0] for shape in shapes), shapes[0][1:]
        channels = architecture.channels
        self._channels_last = [tensor.channels_last for tensor in game.layout.tensors]

        # Over many input planes, a 3x3 stem would cost as much as several blocks.
        self.stem = NormalizedConv(planes, channels, size=1 if planes > channels else 3)
        self.square_bias = nn.Parameter(torch.zeros(1, channels, *board))  # says where a square is
        self.tower = nn.Sequential(*(ResidualBlock(channels) for _ in range(architecture.blocks)))
        self.policy = _policy_head(game, channels, math.prod(board))
        self.value = PooledValue(channels)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        parts = [
            part.permute(0, 3, 1, 2) if channels_last else part
            for part, channels_last in zip(inputs, self._channels_last, strict=True)
        ]
        planes = self.tower(self.stem(torch.cat(parts, 1)).add_(self.square_bias).relu_())
        # The heads' 1x1 convolutions are linear layers over [B, squares, channels], which are
        # several times faster on a CPU. In channels-last memory this line copies nothing.
        squares = planes.flatten(2).transpose(1, 2).contiguous()
        return self.policy(squares), self.value(squares)
