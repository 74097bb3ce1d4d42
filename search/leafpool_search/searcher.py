"""Search as a function call, for programs that bring their own evaluator."""

import contextlib
from collections.abc import Sequence

from leafpool_search.config import SearchConfig
from leafpool_search.errors import InvalidInputError
from leafpool_search.forest import Forest, Job
from leafpool_search.game import Game, Position
from leafpool_search.gumbel import GumbelConfig
from leafpool_search.ismcts.config import ISMCTSConfig
from leafpool_search.leaves import Evaluator
from leafpool_search.result import SearchResult

_DEFAULT_CONFIGS = {"gumbel": GumbelConfig(), "ismcts": ISMCTSConfig()}


def default_config(game: Game) -> SearchConfig:
    """The default settings of the search that suits `game`."""
    return _DEFAULT_CONFIGS[game.default_search]


class Searcher:
    """Runs searches side by side, so that their leaves share calls of `evaluator`.

    It reuses its memory from call to call, so keep it, and use it from one thread at a time.
    """

    def __init__(self, game: Game, evaluator: Evaluator, max_batch: int = 4096) -> None:
        self.game = game
        self._evaluator = evaluator
        self._max_batch = max_batch
        self._forests: dict[type[SearchConfig], Forest] = {}

    def search(
        self,
        positions: Sequence[Position],
        config: SearchConfig | None = None,
        seeds: Sequence[int] | None = None,
    ) -> list[SearchResult]:
        """One result for each position. Without `seeds`, each search draws its own."""
        config = config or default_config(self.game)
        jobs = self._jobs(positions, config, seeds)
        # An exception leaves searches half done, so the forest is put back only after success.
        if (forest := self._forests.pop(type(config), None)) is None:
            forest = config.new_forest(self.game)
        try:
            self._run(forest, jobs)
        except BaseException:
            with contextlib.suppress(Exception):  # it may have stopped with roots half loaded
                forest.abandon()
            raise
        self._forests[type(config)] = forest
        return [job.answer() for job in jobs]

    def _run(self, forest: Forest, jobs: list[Job]) -> None:
        forest.admit(jobs)
        alone = len(jobs) == 1
        while True:
            wave = forest.gather(self._max_batch)
            if len(wave.rows):
                forest.deliver(wave, self._evaluator(wave.leaves))
                if alone:  # its end shows as a wave with no leaves
                    continue
            for job in forest.harvest():
                job.answer()  # a failure does not wait for the other searches
            if not forest:
                return

    def _jobs(
        self, positions: Sequence[Position], config: SearchConfig, seeds: Sequence[int] | None
    ) -> list[Job]:
        if {position.game.name for position in positions} - {self.game.name}:
            raise InvalidInputError(f"positions: not all are positions of {self.game.name}")
        if seeds is None:
            return [Job(position, config) for position in positions]
        if (
            len(seeds) != len(positions)
            or not 0 <= min(seeds, default=0) <= max(seeds, default=0) < 2**64
        ):
            raise InvalidInputError("seeds: give one for each position, from 0 to 2**64 - 1")
        return [Job(at, config, int(seed)) for at, seed in zip(positions, seeds, strict=True)]
