"""The commands that wrote the files of an earlier release, and what can be read from those files.

The files and their readings are never written again, since the point is that they are old. To keep
those of another release, run this with its packages first on PYTHONPATH, and name a new folder:

    python tests/compatibility/released.py tests/compatibility/releases/COMMIT
"""

import contextlib
import json
import math
import sys
from pathlib import Path

import torch

from leafpool_client.match import read_records
from leafpool_client.selfplay import read_games
from leafpool_search import load_game
from leafpool_server.cli import app
from leafpool_server.models.checkpoint import load_checkpoint
from leafpool_server.training.run import Run
from leafpool_server.training.settings import TrainingConfig

# Each runs in the release's folder.
SELF_PLAY = {
    "connect_four": "--games 4 --simulations 8 --max-moves 12 --shard-games 2 --set c_scale=0.1",
    "leduc_poker": "--games 4 --model uniform --set determinizations=4 --set root_selection=visit",
    "shogi": "--games 2 --model uniform --moves 7g7f --max-moves 3 --simulations 8 --hcpe3",
}
MATCHES = {
    "connect_four": "simulations=16 random --games 2",
    "leduc_poker": "default random --games 2",
    "shogi": "model=uniform,simulations=8 random --games 2 --max-moves 4",
}
TINY = "--channels 4 --blocks 1 --rounds 2 --steps 3 --batch-size 8 --device cpu"
TRAINING = {
    "connect_four": f"{TINY} --games 2 --set simulations=4",
    "leduc_poker": f"selfplay/leduc_poker matches/leduc_poker.jsonl {TINY}",
}


def self_play_command(game):
    return f"selfplay {game} {SELF_PLAY[game]} --out selfplay/{game}".split()


def match_command(game):
    return f"match {game} {MATCHES[game]} --records matches/{game}.jsonl".split()


def training_command(game):
    return f"train {game} {TRAINING[game]} --out training/{game}".split()


def shard(path):
    return list(read_games([path]))


def records(path):
    return list(read_records([path]))


def checkpoint(path):
    """Return the weights' checksums, and the network's outputs for fixed inputs."""
    game = load_game(game_of(path))
    network = load_checkpoint(path, game).eval()
    inputs = [ramp(2, *tensor.shape).sin().float() for tensor in game.layout.tensors]
    outputs = [output.tolist() for output in network(*inputs)]
    return {"weights": checksums(network.state_dict()), "outputs": outputs}


def run_state(path):
    """Return the curves, and the checksums of the network and optimizers that a run resumes."""
    game = load_game(game_of(path))
    network = load_checkpoint(path.with_name("model.safetensors"), game)
    for weight in network.state_dict().values():
        weight.zero_()  # Only the shape may come from the checkpoint.
    run = Run(path.parent, game, network, TrainingConfig(), torch.device("cpu"))
    # A release's curves have no auxiliary loss.
    points = [(step, training[:3], held_out[:3]) for step, training, held_out in run.points]
    return {"points": points, "learner": checksums(run.learner.state())}


READERS = {".parquet": shard, ".jsonl": records, ".safetensors": checkpoint, ".state": run_state}


def read(path):
    """Return what the file at this relative path holds, as JSON would give it back."""
    return json.loads(json.dumps(READERS[path.suffix](path)))


def game_of(path):
    return path.parts[1]


def ramp(*shape):
    return torch.arange(1, math.prod(shape) + 1, dtype=torch.float64).reshape(shape)


def checksums(value):
    """Replace each tensor by a sum that changes with any of its numbers, or with their order."""
    match value:
        case torch.Tensor():
            return math.fsum((value.flatten() * ramp(value.numel())).tolist())  # exact on any CPU
        case dict():
            return {key: checksums(part) for key, part in value.items()}
        case list():
            return list(map(checksums, value))
    return value


def write_release():
    Path("matches").mkdir()
    commands = [
        *map(self_play_command, SELF_PLAY),
        *map(match_command, MATCHES),
        *map(training_command, TRAINING),
    ]
    for command in commands:
        assert not app(command, standalone_mode=False)
    for plot in Path().rglob("curves.png"):
        plot.unlink()  # It is large, and nothing reads it.
    paths = sorted(path for path in Path().rglob("*") if path.suffix in READERS)
    lines = [f"{json.dumps(path.as_posix())}: {json.dumps(read(path))}" for path in paths]
    Path("readings.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    with contextlib.chdir(sys.argv[1]):
        write_release()
