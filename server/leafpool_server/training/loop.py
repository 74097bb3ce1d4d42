"""The loop of self-play, training and swap."""

import collections
import functools
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from leafpool_client import Client, selfplay
from leafpool_client.selfplay.fleet import STALL_SECONDS
from leafpool_server.models.checkpoint import save_checkpoint
from leafpool_server.models.loading import file_version
from leafpool_server.training.examples import Examples
from leafpool_server.training.run import Run
from leafpool_server.training.settings import TrainingError
from leafpool_server.training.sources import read_examples

WAIT_SECONDS = 120.0  # for the server to load a version, or to come back
POLL_SECONDS = 0.05
SHARD_GAMES, SHARD_SECONDS = 1024, 60.0


class SelfPlayLoop:
    """Each round plays the recipe's number of games, and learns from the last `window` rounds.

    The server behind `client` watches the folder `models`. The recipe names the model there.
    """

    def __init__(
        self, run: Run, recipe: selfplay.Recipe, window: int, client: Client, models: Path
    ) -> None:
        self._run, self._recipe, self._window, self._client = run, recipe, window, client
        # Windows allows no colon in a name, and the server reads a percent-encoded one too.
        game = run.game.name.replace(":", "%3A") if sys.platform == "win32" else run.game.name
        self._versions = models / game / recipe.request.model

    def rounds(self) -> Iterator[Examples]:
        """What each round that is left learns from. The caller trains on it before the next."""
        first = self._run.rounds_done
        earlier = map(self._read, range(max(0, first - self._window + 1), first))
        recent = collections.deque(earlier, self._window)
        for number in range(first, self._run.config.rounds):
            self._swap()
            self._play(number)
            recent.append(self._read(number))
            yield Examples.join(recent)
        self._swap()

    def _swap(self) -> None:
        """Publish the network, and wait until it serves."""
        path = self._versions / f"{self._run.rounds_done}.safetensors"
        self._versions.mkdir(parents=True, exist_ok=True)
        save_checkpoint(self._run.learner.network, path)
        wanted = (self._run.game.name, self._recipe.request.model, file_version(path))
        deadline = time.monotonic() + WAIT_SECONDS
        list_models = functools.partial(self._client.list_models, timeout=WAIT_SECONDS)
        while wanted not in [(m.game, m.name, m.version) for m in list_models()]:
            if time.monotonic() > deadline:
                raise TrainingError(
                    f"the server has not loaded {path} in {WAIT_SECONDS:.0f} s: "
                    "it must watch that folder, and find no higher version there"
                )
            time.sleep(POLL_SECONDS)

    def _play(self, number: int) -> None:
        seeds, experiment = self._recipe.seeds, self._recipe.experiment
        with selfplay.open_run(self._folder(number), experiment) as shards:
            latest = selfplay.shard_paths(self._folder(number - 1)) if number else []
            request = self._recipe.request_after(shards.shards or latest)
            shifted = (seed + number * len(seeds) for seed in seeds)
            missing = [seed for seed in shifted if seed not in shards.seeds]
            servers = {"the server": self._client}
            games = functools.partial(
                selfplay.play_in_ticks, servers, request, missing, WAIT_SECONDS, STALL_SECONDS
            )
            selfplay.record(shards, games, SHARD_GAMES, SHARD_SECONDS)

    def _read(self, number: int) -> Examples:
        return read_examples(self._run.game, [self._folder(number)], self._run.config)

    def _folder(self, number: int) -> Path:
        return self._run.folder / "games" / f"round-{number:04}"
