"""Anytime search as a function call, for programs that bring their own evaluator."""

from collections.abc import Callable, Sequence

from leafpool_search.anytime.job import AnytimeJob, Limits
from leafpool_search.anytime.search import AnytimeSearch
from leafpool_search.config import SearchConfig
from leafpool_search.errors import InvalidInputError
from leafpool_search.game import Game
from leafpool_search.leaves import BatchCost, Evaluator
from leafpool_search.result import SearchResult
from leafpool_search.searcher import default_config


class Analyst:
    """Searches one position after another, and keeps the tree while each follows from the last.

    `max_width` caps the leaves in one call of `evaluator`. Given the `cost` of such a call, a
    search on the clock suits its width to that. Use it from one thread at a time.
    """

    def __init__(
        self, game: Game, evaluator: Evaluator, max_width: int = 64, cost: BatchCost | None = None
    ) -> None:
        if max_width < 1:
            raise InvalidInputError(f"max_width: {max_width} is less than 1")
        self.game = game
        self._evaluator = evaluator
        self._max_width, self._cost = max_width, cost
        self._search = AnytimeSearch(game, max_width, cost)

    def analyze(
        self,
        start: str = "",
        moves: Sequence[str] = (),
        *,
        limits: Limits,
        config: SearchConfig | None = None,
        seed: int | None = None,
        line_count: int = 1,
        should_stop: Callable[[], bool] = lambda: False,
    ) -> SearchResult:
        """Search until a limit is reached, the result is proven, or `should_stop` says so."""
        if line_count < 1:
            raise InvalidInputError(f"line_count: {line_count} is less than 1")
        if not 0 <= (seed or 0) < 2**64:
            raise InvalidInputError(f"seed: {seed} is not between 0 and 2**64 - 1")
        moves = moves.split() if isinstance(moves, str) else moves
        job = AnytimeJob(
            self.game.position(start, moves),
            config or default_config(self.game),
            seed,
            start=start,
            moves=moves,
            limits=limits,
            line_count=line_count,
        )
        try:
            self._run(job, should_stop)
        except BaseException:  # the search is half done, so nothing can go on from it
            spoiled = self._search
            self._search = AnytimeSearch(self.game, self._max_width, self._cost)
            spoiled.close()
            raise
        return job.answer()

    def _run(self, job: AnytimeJob, should_stop: Callable[[], bool]) -> None:
        search = self._search
        search.admit([job])
        while not search.harvest():
            if should_stop():
                job.stop()
            if len((wave := search.gather(self._max_width)).leaves):
                search.deliver(wave, self._evaluator(wave.leaves))
