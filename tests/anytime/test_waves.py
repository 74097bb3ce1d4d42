"""The width of an open-ended search's waves, and two of them under way at once."""

import collections

import pytest

from leafpool_search import Analyst, BatchCost, EvaluationError, GumbelConfig, Limits, load_game
from leafpool_search.anytime import AnytimeJob, AnytimeSearch
from leafpool_search.anytime.width import Waves, waves_by_cost
from support.evaluators import scrambled

SHOGI = load_game("shogi")
CPU, GPU = BatchCost(1e-4, 2e-4), BatchCost(4e-4, 2e-6)


def test_waves_are_wide_only_where_a_call_costs_more_than_its_rows():
    assert waves_by_cost(32, 512, CPU) == Waves()
    narrow, wide = (waves_by_cost(8192, 512, cost) for cost in (CPU, GPU))
    assert (narrow.overlap, wide.overlap) == (False, True)
    assert 4 * narrow.width < 2 * wide.width
    assert waves_by_cost(2**20, 512, GPU).width == 512


def test_a_search_of_so_many_nodes_does_not_depend_on_the_measured_cost():
    limits = Limits(nodes=1500, seconds=600)
    results = [
        Analyst(SHOGI, scrambled, 64, cost).analyze(limits=limits, seed=0)
        for cost in (None, CPU, GPU)
    ]
    assert len({tuple(result.visits) for result in results}) == 1


def overlapping():
    """A search that has got as far as two waves under way, its job, and those waves."""
    job = AnytimeJob(SHOGI.position(), GumbelConfig(), 0, start="", moves=[], limits=Limits())
    search, waves = AnytimeSearch(SHOGI, 64, GPU), collections.deque()
    search.admit([job])
    while len(waves) < 2:
        step(search, waves)
    return search, job, waves


def step(search, waves):
    """Gather whenever the search allows it, and else deliver the oldest wave."""
    if len((wave := search.gather(64)).leaves):
        waves.append(wave)
    elif waves:
        search.deliver(wave := waves.popleft(), scrambled(wave.leaves))
    assert len(waves) <= 2


def test_every_simulation_is_counted_once_in_reports_and_after_a_stop():
    search, job, waves = overlapping()
    reports, crowded = [], 0
    job.on_progress = lambda result: reports.append((len(waves), result))
    for turn in range(200):
        job.progress_seconds = 0 if turn % 20 < 4 else 1e9
        step(search, waves)
        crowded += len(waves) == 2
    job.stop()
    while not search.harvest():
        step(search, waves)
    assert crowded > 50
    assert len(reports) >= 10
    for under_way, result in [*reports, (len(waves), job.answer())]:
        assert (under_way, result.visits.sum()) == (0, result.stats.simulations)


def test_a_failed_wave_ends_the_job_once_the_other_is_back():
    search, job, (first, second) = overlapping()
    search.fail(first, EvaluationError("out of memory"))
    assert (len(search.gather(64).leaves), search.harvest()) == (0, [])
    search.deliver(second, scrambled(second.leaves))
    assert search.harvest() == [job]
    with pytest.raises(EvaluationError, match="out of memory"):
        job.answer()
