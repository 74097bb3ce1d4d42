"""Running `leafpool train`, and a network of a user's own."""

import csv

from torch import nn

from support.commands import run
from support.selfplay import games_in

# The networks keep their default shapes, since each other one costs seconds to export to ONNX.
SMALL = ("--steps", 15, "--batch-size", 32, "--device", "cpu")


def train(game, out, *arguments):
    """Return the curves of a run that succeeds."""
    result = run("train", game, "--out", out, *SMALL, *arguments)
    assert result.exit_code == 0, result.stderr
    with (out / "curves.csv").open() as file:
        return list(csv.DictReader(file))


def versions_that_played(folder):
    return {each["model_version"] for game in games_in(folder) for each in game["decisions"]}


class Linear(nn.Module):
    """It has an auxiliary head, and dropout to make its mode matter."""

    def __init__(self, game, extra_logits=0):
        super().__init__()
        self.dropout, self.heads = (
            nn.Dropout(0.1),
            nn.LazyLinear(game.logit_count + extra_logits + 2),
        )

    def forward(self, inputs):
        outputs = self.heads(self.dropout(inputs.flatten(1)))
        return outputs[:, 2:], outputs[:, 0].tanh(), outputs[:, 1].tanh()


class Softmaxed(Linear):
    def forward(self, inputs):
        logits, *values = super().forward(inputs)
        return logits.softmax(1), *values


def too_wide(game):
    return Linear(game, extra_logits=1)
