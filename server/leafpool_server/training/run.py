"""A training run and its folder, from which it resumes."""

import dataclasses
import itertools
import math
import pickle
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from leafpool_client.selfplay.files import atomic_write
from leafpool_client.signals import deferring_stops
from leafpool_search import Game
from leafpool_server.models.trainable import Trainable
from leafpool_server.training import curves
from leafpool_server.training.curves import Point
from leafpool_server.training.examples import Examples
from leafpool_server.training.learner import Learner, Scores
from leafpool_server.training.networks import require_servable, save_network, suffix_of
from leafpool_server.training.settings import TrainingConfig, TrainingError

FORMAT_VERSION = 2  # Version 1 has no bookmark and no auxiliary loss.
STATE, TABLE, PLOT, BOARD = "run.state", "curves.csv", "curves.png", "tensorboard"
MAX_SCORED = 4096  # held-out positions


class Round(NamedTuple):
    """What one round learns from."""

    batches: Iterator[Examples]  # It has no end.
    held_out: Examples
    positions: int  # The batches are drawn from this many.
    played: Sequence[Path] = ()  # These are the shards of the round's own self-play.


class Run:
    """Trains `network`, or takes up the run that `folder` holds. The caller locks the folder."""

    def __init__(
        self,
        folder: Path,
        game: Game,
        network: nn.Module,
        config: TrainingConfig,
        device: torch.device,
    ) -> None:
        self.folder, self.game, self.config = folder, game, config
        self.model = folder / f"model{suffix_of(network)}"
        self._initial = self.model.with_stem("initial")  # It stands in until the first round ends.
        self.games, self.models = folder / "games", folder / "models"
        self.learner = Learner(game, network, config, device)
        self.points: list[Point] = []
        # The source of the examples notes here where it is, and that is saved with each round.
        self.bookmark: dict[str, int] = {}
        self._identity = {"game": game.name, **_shape_of(network)}
        if (folder / STATE).exists():
            self._restore()
        elif (self.games / "round-0001").exists():
            raise TrainingError(f"{folder} holds a run that has lost its {STATE}: use another")

    @property
    def rounds_done(self) -> int:
        return len(self.points)

    @property
    def network_file(self) -> Path:
        """The file that has the network as it is between two rounds."""
        return self.model if self.points else self._initial

    def begin(self) -> None:
        """Save a new run before its first round, and fail now if no server could load it."""
        if not (self.points and self.model.exists()):
            self._save()
            require_servable(self.network_file, self.game)

    def train_round(self, source: Round) -> None:
        """Take a round's steps, add a point to the curves, and save."""
        config, scores = self.config, []
        torch.manual_seed(config.seed + self.rounds_done)  # A user's network may have dropout.
        for step, batch in enumerate(itertools.islice(source.batches, config.steps)):
            progress = (self.rounds_done + step / config.steps) / config.rounds
            scores.append(self.learner.learn(batch, progress))
        held_out = self._score(source.held_out)
        weights = self.learner.network.parameters()
        if not all(each.isfinite().all() for each in (*scores, *weights)):
            hint = ", or try --no-mixed-precision" if config.mixed_precision else ""
            raise TrainingError(
                f"the network diverged in round {self.rounds_done + 1}: lower the rate{hint}. "
                "If the losses of the round before were huge too, begin in another folder"
            )
        with deferring_stops():  # A round that counts as done must also be saved.
            self.points.append(Point(self.learner.steps_done, _mean(scores), held_out))
            curves.write_table(self.points, self.folder / TABLE)
            curves.plot(self.points, self.folder / PLOT)
            self._save()
            self._initial.unlink(missing_ok=True)

    def _score(self, examples: Examples) -> Scores:
        if not len(examples):
            return Scores(math.nan, math.nan, math.nan)
        rows = np.arange(0, len(examples), math.ceil(len(examples) / MAX_SCORED))
        batches = np.array_split(rows, math.ceil(len(rows) / self.config.batch_size))
        return _mean([self.learner.score(examples.take(batch)) for batch in batches])

    def _save(self) -> None:
        """The state goes last, so that a kill in between only repeats a round."""
        save_network(self.learner.network, self.game, self.network_file)
        state = {
            "identity": {"format": FORMAT_VERSION, **self._identity},
            "learner": self.learner.state(),
            "points": [(step, *map(tuple, scores)) for step, *scores in self.points],
            "bookmark": self.bookmark,
        }
        with atomic_write(self.folder / STATE) as file:
            torch.save(state, file)

    def _restore(self) -> None:
        path = self.folder / STATE
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (EOFError, OSError, RuntimeError, pickle.UnpicklingError):
            raise TrainingError(
                f"{path} is damaged; begin in another folder, with --init {self.model}"
            ) from None
        if (version := state["identity"]["format"]) > FORMAT_VERSION:
            raise TrainingError(
                f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}"
            )
        self.bookmark = state.get("bookmark", {})
        if not state["points"] and not self.games.exists():
            return  # Nothing has come of the first weights, so any setting may still change.
        for key, wanted in self._identity.items():
            if (saved := state["identity"].get(key)) != wanted:
                what = "the network" if key == "name" else key
                raise TrainingError(
                    f"{self.folder} holds a run with {what} {saved}, not {wanted}: "
                    "give the flags that it was begun with, or use another folder"
                )
        try:
            self.learner.restore(state["learner"])
        except RuntimeError as error:
            raise TrainingError(f"{self.folder} holds a run of another network: {error}") from None
        self.points = [Point(step, Scores(*a), Scores(*b)) for step, a, b in state["points"]]


def _shape_of(network: nn.Module) -> Mapping[str, object]:
    if isinstance(network, Trainable):
        return dataclasses.asdict(network.architecture)
    return {"name": type(network).__name__}


def _mean(scores: list[Tensor]) -> Scores:
    return Scores(*torch.stack(scores).mean(0).tolist())
