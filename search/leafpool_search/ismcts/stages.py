"""ISMCTS for as long as it is allowed: ever larger searches, of which the last whole one answers.

Candidates are compared on one pool of worlds, so a larger pool needs a new search.
"""

from leafpool_search.config import MAX_SIMULATIONS
from leafpool_search.forest import Job, Wave
from leafpool_search.ismcts.config import ISMCTSConfig
from leafpool_search.ismcts.forest import IsmctsForest
from leafpool_search.leaves import Evaluations
from leafpool_search.result import Line, SearchResult, SearchStats
from leafpool_search.stages import Stages

# A large first stage is led up to by searches that grow by this factor, so as to have an answer.
RUN_UP_FACTOR = 8
SMALLEST_RUN_UP = 32


class IsmctsStages(Stages):
    """Each stage is a search of its own, in a forest that holds one at a time."""

    def __init__(self, job: Job, config: ISMCTSConfig) -> None:
        self._position, self._seed, self._config = job.position, job.seed, config
        self._forest = IsmctsForest(job.position.game)
        self._to_run: list[Job] = []  # the last is running
        self._answer: SearchResult | None = None
        self._work = SearchStats()
        self._simulations = 0  # of whole stages, since a run-up is no part of any budget

    def begin(self, simulations: int, width: int | None) -> None:
        sizes = [simulations]
        while self._answer is None and sizes[-1] >= SMALLEST_RUN_UP * RUN_UP_FACTOR:
            sizes.append(sizes[-1] // RUN_UP_FACTOR)
        self._to_run = [Job(self._position, self._resized(n, width), self._seed) for n in sizes]
        self._forest.admit(self._to_run[-1:])

    def gather(self) -> Wave:
        wave = self._forest.gather(1)
        self._collect()
        return wave

    def deliver(self, wave: Wave, evaluations: Evaluations) -> None:
        self._forest.deliver(wave, evaluations)
        self._collect()

    def report(self, line_count: int, *, final: bool) -> tuple[SearchResult, list[Line]]:
        assert self._answer is not None
        result = self._answer._replace(stats=self._work)
        rows = zip(result.actions, result.q_values.tolist(), result.visits.tolist(), strict=True)
        lines = [Line([action], q, visits, None) for action, q, visits in rows if visits]
        lines.sort(key=lambda line: (line.pv[0] != result.action, -line.visits, -line.value))
        return result, lines[:line_count]

    def close(self) -> None:
        self._forest.abandon()

    @property
    def has_answer(self) -> bool:
        return self._answer is not None

    @property
    def between_stages(self) -> bool:
        return not self._to_run

    @property
    def depth(self) -> int:
        return self._work.max_depth

    @property
    def nbytes(self) -> int:
        return self._to_run[-1].config.tree_bytes(self._position.game)

    @property
    def exhausted(self) -> bool:
        return self._answer is not None and 2 * self._answer.stats.simulations > MAX_SIMULATIONS

    def _resized(self, simulations: int, width: int | None) -> ISMCTSConfig:
        return self._config.resized(simulations, width)

    def _collect(self) -> None:
        for job in self._forest.harvest():
            result = job.answer()
            self._answer, stats = result, result.stats
            total = SearchStats(*map(sum, zip(self._work, stats, strict=True)))
            self._work = total._replace(
                simulations=self._simulations + stats.simulations,
                max_depth=max(self._work.max_depth, stats.max_depth),
            )
            self._to_run.pop()
            if not self._to_run:
                self._simulations = self._work.simulations
            self._forest.admit(self._to_run[-1:])
