"""Which of a run's networks plays: each in turn, or only those that win a promotion match."""

import contextlib
import filecmp
from pathlib import Path

from leafpool_client import Client, match, selfplay
from leafpool_client.match.players import match_options
from leafpool_server.training import publishing
from leafpool_server.training.publishing import add_version, claimed, copy_file, model_folder
from leafpool_server.training.run import Run
from leafpool_server.training.settings import Promotion

CANDIDATE = "candidate"


class Versions(contextlib.ExitStack):
    """Keeps the promoted versions in the run's folder, and publishes the newest in `models`.

    Until it is closed, no other run publishes under its `name`. So what plays is its own network.
    """

    def __init__(
        self,
        run: Run,
        recipe: selfplay.Recipe,
        promotion: Promotion,
        models: Path,
        client: Client | None,
    ) -> None:
        super().__init__()
        self._run, self._recipe, self.promotion = run, recipe, promotion
        self._models, self.client = models, client
        wanted = recipe.request.model
        self._kept = model_folder(run.models, run.game, wanted)
        self._kept.mkdir(parents=True, exist_ok=True)
        is_default = wanted == publishing.DEFAULT_NAME
        self._served = self.enter_context(claimed(models, run.game, wanted, or_another=is_default))
        self.name = self._served.name
        self.best = run.model.with_stem("best")  # This has won the last promotion.

    def update(self) -> match.Summary | None:
        """Offer the run's network as it is now, and return its promotion match, if it had one."""
        run, summary = self._run, None
        newest, gated = run.network_file, bool(self.promotion.games)
        if gated and self.best.exists() and not filecmp.cmp(self.best, newest, shallow=False):
            self._serve(self.best)
            summary = self._challenge()
            if summary and not self.promotion.passes(summary.score.value):
                return summary
        add_version(newest, self._kept, run.rounds_done)
        if gated:
            copy_file(newest, self.best)
        self._serve(newest)
        return summary

    def _serve(self, file: Path) -> None:
        self._wait_for(add_version(file, self._served, self._run.rounds_done))

    def _wait_for(self, path: Path) -> None:
        if self.client:
            publishing.wait_until_served(self.client, self._run.game, path, publishing.WAIT_SECONDS)

    def _challenge(self) -> match.Summary | None:
        run, client, request = self._run, self.client, self._recipe.request
        assert client is not None
        options = match_options(self._recipe.experiment)
        with claimed(self._models, run.game, CANDIDATE, or_another=True) as folder:
            path = add_version(run.network_file, folder, run.rounds_done)
            try:
                self._wait_for(path)
                new, old = [
                    match.SearchPlayer(name, client, model=name, **options)
                    for name in (folder.name, self.name)
                ]
                game, seed = run.game.name, run.config.seed + run.rounds_done
                pairs, start = self.promotion.games // 2, request.position.start
                openings = match.random_openings(client, game, pairs, start=start, seed=seed)
                games = match.Match(
                    client, game, new, old, openings, seed, request.max_moves or None
                )
                with self._recipe.naming_lines():
                    return match.summarize(games.play())
            finally:
                path.unlink()
