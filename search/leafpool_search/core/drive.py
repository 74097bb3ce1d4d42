"""The loop that drives searches, in a program's own thread and in a server's."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

from leafpool_search.core.forest import Wave
from leafpool_search.core.job import Job
from leafpool_search.core.result import SearchResult
from leafpool_search.core.runner import Runner
from leafpool_search.errors import LeafpoolError
from leafpool_search.evaluation.leaves import Evaluator
from leafpool_search.evaluation.networks import as_evaluator

_Batch = TypeVar("_Batch")


def drive(
    settle: Callable[[], bool],
    gather: Callable[[], _Batch | None],
    evaluate: Callable[[_Batch], bool],
) -> None:
    """Repeat three steps until the first returns false.

    `settle` takes in new work and hands over what has ended. `gather` advances the searches to
    their next leaves. `evaluate` sends those to the model, and delivers its answer now or later.
    It returns whether it is sure that there is nothing to settle, which spares a small search much.
    """
    while settle():
        while (batch := gather()) is not None and evaluate(batch):
            pass


def run_jobs(
    runner: Runner,
    jobs: Sequence[Job],
    evaluator: Evaluator,
    max_batch: int,
    should_stop: Callable[[], bool] | None = None,
) -> list[SearchResult]:
    """Run `jobs` on this thread, and return their results.

    The first failure is raised at once. It leaves searches half done, so it closes the forest.
    """
    forest, has_limits = runner.forest, any(job.options for job in jobs)
    evaluator = as_evaluator(evaluator)

    def settle() -> bool:
        if should_stop and should_stop():
            runner.stop(jobs)
        for job in runner.take_finished():
            if isinstance(job.result, LeafpoolError):
                raise job.result
        return runner.running > 0

    def evaluate(wave: Wave) -> bool:
        forest.deliver(wave, evaluator(wave.leaves))
        return not (forest.some_done or has_limits)

    try:
        runner.admit(jobs)
        drive(settle, functools.partial(forest.gather, max_batch), evaluate)
    except BaseException:
        with contextlib.suppress(Exception):  # It may have stopped with roots half loaded.
            forest.close()
        raise
    return cast(list[SearchResult], [job.result for job in jobs])
