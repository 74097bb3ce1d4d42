"""Learns Connect Four with Gumbel search and with PUCT, and plots strength against CPU time."""

import argparse
import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
from matplotlib.figure import Figure

from benchmarks.connect_four_strength import GAME, accuracy
from leafpool_server.models import load_model

LINES = {"gumbel": ("Gumbel", "-"), "puct": ("PUCT", "--")}
BUDGETS = (4, 16, 64)
POINTS = 7  # on each curve
MEASURED_AT = 32  # Every network is measured with the same search, of so many simulations.
ENDLESS_ROUNDS = 10_000  # With so many, the learning rate does not begin to fall.


def train(folder: Path, algorithm: str, simulations: int, seconds: float) -> list[float]:
    """Train until `seconds` of CPU time have passed, and return the time at each round's end."""
    flags = f"--set algorithm={algorithm} --set simulations={simulations} --rounds {ENDLESS_ROUNDS}"
    command = f"-m leafpool_server train {GAME.name} {flags} --threads 1 --seed 0 --out"
    ends = []
    with psutil.Popen([sys.executable, *command.split(), folder], stdout=subprocess.PIPE) as run:
        for _ in run.stdout:  # It prints a line for each round.
            used = run.cpu_times()
            ends.append(used.user + used.system + used.children_user + used.children_system)
            if len(ends) > 1 and ends[-2] >= seconds:
                run.terminate()  # Only now is the version of the round before sure to be kept.
                return ends[:-1]
    raise SystemExit(f"the run in {folder} has failed")


def strength(folder: Path, version: int) -> float:
    path = folder / "models" / GAME.name / "training" / f"{version}.safetensors"
    with contextlib.closing(load_model(GAME, str(path), precision="int8", threads=1)) as model:
        return 100 * accuracy(model, MEASURED_AT)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.learning_curves", description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one, for the training runs")
    parser.add_argument("--minutes", type=float, default=2.5, help="of CPU time, for each run")
    parser.add_argument("--plot", type=Path, default=Path("docs/images/learning-curves.png"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.add_subplot(
        title="Connect Four from nothing",
        xlabel="CPU minutes of self-play and training",
        ylabel=f"Hard positions solved at {MEASURED_AT} simulations (%)",
    )
    for algorithm, (name, style) in LINES.items():
        for colour, simulations in enumerate(BUDGETS):
            folder, label = (
                arguments.folder / f"{algorithm}-{simulations}",
                f"{name}, {simulations}",
            )
            ends = np.array(train(folder, algorithm, simulations, 60 * arguments.minutes))
            rounds = np.unique(np.linspace(1, len(ends), POINTS).round().astype(int))
            minutes, scores = ends[rounds - 1] / 60, [strength(folder, each) for each in rounds]
            axes.plot(minutes, scores, f"C{colour}.{style}", label=label)
            print(f"{label}: {scores[-1]:.1f}% after {minutes[-1]:.1f} min and {len(ends)} rounds")
    axes.grid(visible=True, alpha=0.3)
    axes.legend(title="Self-play's search, and its simulations", ncols=2)
    figure.savefig(arguments.plot, dpi=90)


if __name__ == "__main__":
    main()
