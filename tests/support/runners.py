"""Driving a forest by hand, which leaves a failed job's error in its `result`."""

from leafpool_search.algorithms import new_forest
from leafpool_search.core.runner import Runner


def running(*jobs):
    runner = Runner(new_forest(jobs[0].position.game, jobs[0].config))
    runner.admit(jobs)
    return runner


def run_to_the_end(jobs, evaluator, max_batch):
    runner = running(*jobs)
    while runner.running:
        if wave := runner.forest.gather(max_batch):
            runner.forest.deliver(wave, evaluator(wave.leaves))
        runner.take_finished()
    return [job.result for job in jobs]
