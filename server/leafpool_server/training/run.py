"""A training run and its folder, from which it resumes."""

import dataclasses
import math
import pickle
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from leafpool_client.selfplay.files import atomic_write
from leafpool_client.signals import deferring_stops
from leafpool_search import Game
from leafpool_server.models.checkpoint import save_checkpoint
from leafpool_server.models.trainable import Trainable
from leafpool_server.training import curves
from leafpool_server.training.curves import Point
from leafpool_server.training.examples import Examples
from leafpool_server.training.learner import Learner, Scores
from leafpool_server.training.settings import TrainingConfig, TrainingError

FORMAT_VERSION = 1
MODEL, STATE, TABLE, PLOT = "model.safetensors", "run.state", "curves.csv", "curves.png"
MAX_SCORED = 4096  # held-out positions


class Run:
    """Trains `network`, or takes up the run that `folder` holds."""

    def __init__(
        self,
        folder: Path,
        game: Game,
        network: Trainable,
        config: TrainingConfig,
        device: torch.device,
    ) -> None:
        self.folder, self.game, self.config = folder, game, config
        self.learner = Learner(game, network, config, device)
        self.points: list[Point] = []
        self._identity = {
            "format": FORMAT_VERSION,
            "game": game.name,
            **dataclasses.asdict(network.architecture),
        }
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / STATE).exists():
            self._restore()

    @property
    def rounds_done(self) -> int:
        return len(self.points)

    def train_round(self, examples: Examples) -> None:
        """Take a round's steps, add a point to the curves, and save."""
        config, scores = self.config, []
        # Serving turns oneDNN off on ARM, but training is a quarter faster with it.
        with torch.backends.mkldnn.flags(enabled=True, allow_tf32=None):
            for step, rows in enumerate(self._batches(np.flatnonzero(~examples.held_out))):
                progress = (self.rounds_done + step / config.steps) / config.rounds
                scores.append(self.learner.learn(examples.take(rows), progress))
            held_out = self._score_held_out(examples)
        with deferring_stops():  # A round that counts as done must also be saved.
            self.points.append(Point(self.learner.steps_done, _mean(scores), held_out))
            self._save()

    def _batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Each epoch is a new shuffle. A batch depends only on the seed and the step."""
        size, first = self.config.batch_size, self.learner.steps_done
        rows = np.resize(rows, max(len(rows), size))
        order = None
        for step in range(first, first + self.config.steps):
            epoch, batch = divmod(step, len(rows) // size)
            if order is None or batch == 0:
                order = np.random.default_rng([self.config.seed, epoch]).permutation(rows)
            yield order[batch * size : (batch + 1) * size]

    def _score_held_out(self, examples: Examples) -> Scores:
        rows = np.flatnonzero(examples.held_out)
        if len(rows) == 0:
            return Scores(math.nan, math.nan, math.nan)
        rows = rows[:: math.ceil(len(rows) / MAX_SCORED)]
        batches = np.array_split(rows, math.ceil(len(rows) / self.config.batch_size))
        return _mean([self.learner.score(examples.take(batch)) for batch in batches])

    def _save(self) -> None:
        """The state goes last, so that a kill in between only repeats a round."""
        save_checkpoint(self.learner.network, self.folder / MODEL)
        curves.write_table(self.points, self.folder / TABLE)
        curves.plot(self.points, self.folder / PLOT)
        points = [(step, *map(tuple, scores)) for step, *scores in self.points]
        state = {"identity": self._identity, "learner": self.learner.state(), "points": points}
        with atomic_write(self.folder / STATE) as file:
            torch.save(state, file)

    def _restore(self) -> None:
        path = self.folder / STATE
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (EOFError, OSError, RuntimeError, pickle.UnpicklingError):
            raise TrainingError(f"{path} is damaged; delete it to start again") from None
        for key, wanted in self._identity.items():
            if (saved := state["identity"].get(key)) != wanted:
                raise TrainingError(f"{self.folder} holds a run with {key} {saved}, not {wanted}")
        self.learner.restore(state["learner"])
        self.points = [Point(step, Scores(*a), Scores(*b)) for step, a, b in state["points"]]


def _mean(scores: list[Scores]) -> Scores:
    return Scores(*np.mean(scores, 0).tolist())
