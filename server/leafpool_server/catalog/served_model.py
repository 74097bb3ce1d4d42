"""A model's name, which stays while its versions come and go."""

import asyncio
from collections.abc import Sequence
from typing import Any

from leafpool_search import Game
from leafpool_search.anytime import AnytimeJob
from leafpool_server.engine import AnyJob, Engine, Share


class ServedModel:
    """The current version has engines on each device. Only the event loop calls `run`."""

    def __init__(self, game: Game, name: str, engines: Sequence[Engine]) -> None:
        self.game, self.name, self.engines = game, name, engines

    @property
    def version(self) -> str:
        return self.engines[0].model.version

    def run(self, jobs: Sequence[AnyJob], share: Share) -> "asyncio.Future[Any]":
        """Start `jobs` on the current version, which they keep. Cancelling stops them."""
        if len(self.engines) == 1:
            return self.engines[0].run(jobs, share)
        idlest_first = sorted(self.engines, key=lambda engine: engine.open_jobs)
        dealt: dict[Engine, list[AnyJob]] = {}
        for turn, job in enumerate(jobs):
            if isinstance(job, AnytimeJob) and job.tree_key:  # where its tree is kept
                engine = self.engines[hash(job.tree_key) % len(self.engines)]
            else:
                engine = idlest_first[turn % len(self.engines)]
            dealt.setdefault(engine, []).append(job)
        return asyncio.gather(*(engine.run(its_jobs, share) for engine, its_jobs in dealt.items()))
