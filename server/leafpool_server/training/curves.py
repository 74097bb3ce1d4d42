"""A run's scores over time, as a table and as a picture."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from leafpool_server.training.learner import Scores

TITLES = ("Policy loss (KL)", "Value loss (KL)", "Policy accuracy")


class Point(NamedTuple):
    step: int
    training: Scores  # the mean since the point before
    held_out: Scores  # NaN if there are too few games to hold one out


def write_table(points: Sequence[Point], path: Path) -> None:
    names = [f"{part}_{score}" for part in Point._fields[1:] for score in Scores._fields]
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["step", *names])
        for step, training, held_out in points:
            table.writerow([step, *(f"{score:.5f}" for score in (*training, *held_out))])


def plot(points: Sequence[Point], path: Path) -> None:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    steps = [point.step for point in points]
    for column, title in enumerate(TITLES):
        axes = figure.add_subplot(1, len(TITLES), column + 1, title=title, xlabel="Step")
        axes.plot(steps, [point.training[column] for point in points], ".-", label="Training")
        axes.plot(steps, [point.held_out[column] for point in points], ".-", label="Held out")
        axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)
