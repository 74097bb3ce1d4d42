"""What the release 532fc86 wrote for OpenSpiel games that have since got the mover as an input.

These files are never written again either. That release's packages ran this, with tests/ on
PYTHONPATH, in the empty folder releases/532fc86-openspiel.
"""

import json
from pathlib import Path

import torch
from torch import nn

from leafpool_search import load_game
from leafpool_server.cli import app
from leafpool_server.models.loading import load_model
from support.networks import write_onnx, write_program

# A resnet's stem depends on whether it has more planes than channels, so one run has as many.
RUNS = {
    "resnet": ("openspiel:dots_and_boxes", "--channels 3"),
    "mlp_of_planes": ("openspiel:dots_and_boxes", "--channels 4 --architecture mlp"),
    "mlp": ("openspiel:oware", "--channels 4"),
}
MODELS = {f"{run}/model.safetensors": game for run, (game, _) in RUNS.items()}
MODELS |= dict.fromkeys(["own.onnx", "own.pt2"], "openspiel:dots_and_boxes")
POSITIONS = {
    "openspiel:dots_and_boxes": ["", "0", "0 2 6 1 3 4 5 7 8 9 11", "0 2 6 1 3 4 5 8 11 7 9"],
    "openspiel:oware": ["", "0", "0 3 5"],
}


def games_folder(game):
    return "games/" + game.partition(":")[2]


def training_command(run):
    game, shape = RUNS[run]
    steps = "--blocks 1 --rounds 2 --steps 3 --batch-size 8 --device cpu"
    return f"train {game} {games_folder(game)} {shape} {steps} --out {run}".split()


def leaves_of(game):
    return game.leaves([game.position(moves=moves) for moves in POSITIONS[game.name]])


class Own(nn.Module):
    """A user's network for the one input that dots and boxes had."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 2, 3, padding=1), nn.ReLU(), nn.Flatten())
        self.policy, self.value = nn.Linear(54, 12), nn.Linear(54, 1)

    def forward(self, planes):
        features = self.body(planes)
        return self.policy(features), self.value(features).tanh()


def write_release():
    games = {name: load_game(name) for name in POSITIONS}
    for name in games:
        play = f"selfplay {name} --games 2 --simulations 4 --max-moves 12 --out"
        assert not app([*play.split(), games_folder(name)], standalone_mode=False)
    for run in RUNS:
        assert not app(training_command(run), standalone_mode=False)
        Path(run, "curves.png").unlink()
    torch.manual_seed(0)
    network, game = Own().eval(), games["openspiel:dots_and_boxes"]
    write_onnx(network, game, "own.onnx")
    program = torch.export.load(write_program(network, game, "own.pt2"))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It names the folders of the machine that wrote it.
    torch.export.save(program, "own.pt2")
    readings = {}
    for path, name in MODELS.items():
        leaves = leaves_of(games[name])
        answer = load_model(games[name], path, device="cpu").evaluate(leaves)
        [tensor] = leaves.layout.unpack(leaves.inputs)
        arrays = {"input": tensor, "logits": answer.logits, "values": answer.values}
        readings[path] = {key: array.tolist() for key, array in arrays.items()}
    lines = [f"{json.dumps(path)}: {json.dumps(each)}" for path, each in readings.items()]
    Path("outputs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_release()
