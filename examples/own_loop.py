"""An AlphaZero loop of one's own, in which Leafpool plays the games and loads them.

Run it in a folder where this is running too:

    mkdir -p models && leafpool serve --game connect_four --models models
"""

import tempfile
from pathlib import Path

import torch
from torch import nn

from leafpool_client import Client, selfplay
from leafpool_server.training import ShardDataset, publish


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(2, 64, 4), nn.ReLU(), nn.Flatten())
        self.heads = nn.Sequential(nn.Linear(64 * 3 * 4, 128), nn.ReLU(), nn.Linear(128, 7 + 1))

    def forward(self, planes):
        outputs = self.heads(self.body(planes))
        return outputs[:, :7], outputs[:, 7].tanh()


def train(client, rounds=20, games=1000):
    network, folders = Network(), []
    optimizer = torch.optim.AdamW(network.parameters(), 2e-3)
    recipe = selfplay.make_recipe({"game": "connect_four", "model": "mine", "games": str(games)})
    run = Path(tempfile.mkdtemp(prefix="games-", dir="."))
    for number in range(rounds):
        publish(network, "connect_four", "models", client, name="mine")
        folders.append(run / f"round-{number}")
        with selfplay.open_run(folders[-1], recipe.experiment) as shards:
            played = selfplay.play({"server": client}, recipe.request, recipe.seeds_in(shards), 60)
            shards.store(played, shard_games=games, shard_seconds=60)
        for packed in ShardDataset("connect_four", folders[-4:], seed=number):
            inputs, policy, legal, value, _ = packed.to("cpu")
            logits, predicted = network(*inputs)
            loss = nn.functional.cross_entropy(logits.masked_fill(~legal, -1e4), policy)
            loss += 4 * nn.functional.mse_loss(predicted, value)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"round {number + 1}: loss {loss.item():.3f}")
    return publish(network, "connect_four", "models", client, name="mine")


if __name__ == "__main__":
    with Client() as client:
        print("serving", train(client))
