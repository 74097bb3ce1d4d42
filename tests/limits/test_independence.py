"""A search with limits does not depend on what its forest has learned from others."""

import numpy as np
import pytest

from leafpool_search import GumbelConfig, Limits, load_game
from leafpool_search.core.job import AnalysisOptions, Job
from support.evaluators import essence, scrambled
from support.growth import FULL_HANDS
from support.runners import run_to_the_end, running

SHOGI = load_game("shogi")


def step(runner):
    if wave := runner.forest.gather(64):
        runner.forest.deliver(wave, scrambled(wave.leaves))
    runner.take_finished()


@pytest.mark.parametrize("open_ended", [False, True])
def test_a_search_that_fills_its_own_limit_is_not_changed_by_a_requeued_neighbour(open_ended):
    def job():
        limits = Limits(nodes=3000, memory_bytes=2**20)
        config = GumbelConfig() if open_ended else GumbelConfig(simulations=3000, leaf_batch=64)
        options = AnalysisOptions(limits=limits, open_ended=open_ended)
        return Job(SHOGI.position(), config, 0, options)

    runner = running(neighbour := Job(SHOGI.position(FULL_HANDS), GumbelConfig(simulations=400)))
    for _ in range(12):
        step(runner)
    runner.requeue(np.array([neighbour.row], np.int32))
    runner.admit([after := job()])
    while after.result is None:
        step(runner)
    assert essence(after.result) == essence(run_to_the_end([job()], scrambled, 64)[0])
