"""The loop that drives searches, in a program's own thread and in a server's."""

import contextlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from leafpool_search.core.forest import Wave
from leafpool_search.core.job import Job
from leafpool_search.core.result import SearchResult
from leafpool_search.core.runner import Runner
from leafpool_search.evaluation.leaves import Evaluator

_Batch = TypeVar("_Batch")


def drive(
    settle: Callable[[], bool],
    gather: Callable[[], _Batch | None],
    evaluate: Callable[[_Batch], None],
) -> None:
    """Repeat three steps until the first returns false.

    `settle` takes in new work and hands over what has ended. `gather` advances the searches to
    their next leaves. `evaluate` sends those to the model, and delivers its answer now or later.
    """
    while settle():
        if (batch := gather()) is not None:
            evaluate(batch)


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
    forest = runner.forest

    def settle() -> bool:
        if should_stop and should_stop():
            runner.stop(jobs)
        for job in runner.take_finished():
            job.answer()
        return runner.running > 0

    def evaluate(wave: Wave) -> None:
        forest.deliver(wave, evaluator(wave.leaves))

    try:
        runner.admit(jobs)
        drive(settle, lambda: forest.gather(max_batch), evaluate)
    except BaseException:
        with contextlib.suppress(Exception):  # It may have stopped with roots half loaded.
            forest.close()
        raise
    return [job.answer() for job in jobs]
