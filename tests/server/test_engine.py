"""The queue, batch by batch."""

import asyncio
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from leafpool_search import (
    BatchCost,
    EvaluationError,
    GumbelConfig,
    InvalidInputError,
    Searcher,
    load_game,
)
from leafpool_search.core.job import Job
from leafpool_search.errors import OverloadedError
from leafpool_server.engine import Memory, PositionJob, TensorJob
from leafpool_server.errors import StoppedError
from leafpool_server.models import Model
from support.evaluators import essence, scrambled
from support.gated_model import answer_in_turn, gated_engine, running_engine, start
from support.positions import random_moves

pytestmark = pytest.mark.asyncio

SHOGI = load_game("shogi")


def position(number):
    return SHOGI.position(moves=random_moves(SHOGI, number, 6))


def search(number, **settings):
    return Job(position(number), GumbelConfig(**settings), seed=number)


def evaluation(numbers):
    return PositionJob([position(number) for number in numbers])


async def saturate(engine):
    """Fill the model's queue, so that all jobs started next meet at the batch after `release`."""
    blocker = start(engine, evaluation(range(200, 201 + engine.model.max_batch)))
    first, second = await engine.model.next(), await engine.model.next()
    return blocker, lambda: answer_in_turn(engine, first, second)


def assert_as_if_alone(job):
    if isinstance(job, Job):
        (alone,) = Searcher(SHOGI, scrambled).search([job.position], job.config, [job.seed])
        assert essence(job.result) == essence(alone)
    else:
        for at, (actions, priors, value) in zip(job.rows, job.result, strict=True):
            alone = scrambled(SHOGI.leaves([at]))
            weights = np.exp(alone.logits.astype(float))
            assert (actions, value) == (SHOGI.legal_actions(at), alone.values[0])
            assert priors == pytest.approx(weights / weights.sum(), rel=1e-12)


async def test_a_lone_search_takes_five_batches():
    async with gated_engine() as engine:
        task = start(engine, job := search(0))
        assert await engine.model.answer_until(task) == [1, 16, 8, 4, 4]
        assert_as_if_alone(job)


async def test_searches_and_evaluations_share_a_batch_without_duplicates():
    async with gated_engine() as engine:
        jobs = [search(0), search(1), search(1), evaluation([1, 2, 3])]
        tasks = [start(engine, jobs[0])]
        root = await engine.model.next()
        tasks += [start(engine, job) for job in jobs[1:]]
        answer_in_turn(engine, root)
        sizes = await engine.model.answer_until(*tasks)
        assert sizes[0] == 16 + 3
        for job in jobs:
            assert_as_if_alone(job)


@pytest.mark.parametrize(("rows", "sizes"), [(7, [7]), (8, [8]), (9, [8, 1]), (20, [8, 8, 4])])
async def test_batches_under_at_and_over_the_maximum(rows, sizes):
    async with gated_engine(max_batch=8) as engine:
        task = start(engine, job := evaluation(range(rows)))
        assert await engine.model.answer_until(task) == sizes
        assert_as_if_alone(job)


async def test_tensors_come_back_in_order_from_batches_that_they_share():
    async with gated_engine(max_batch=4) as engine:
        rows = [[position(number) for number in numbers] for numbers in (range(7), range(7, 9))]
        jobs = [TensorJob(SHOGI.leaves(positions)) for positions in rows]
        assert await engine.model.answer_until(start(engine, *jobs)) == [4, 4, 1]
        for job in jobs:
            alone = scrambled(job.rows)
            assert np.array_equal(
                np.concatenate([each.logits for each in job.result]), alone.logits
            )
            assert np.array_equal(
                np.concatenate([each.values for each in job.result]), alone.values
            )


async def test_the_next_batch_is_ready_while_the_model_runs():
    async with gated_engine(max_batch=4) as engine:
        task = start(engine, *map(search, range(8)))
        first, second = await engine.model.next(), await engine.model.next()
        assert (first.size, second.size) == (4, 4)
        first.answer()
        second.answer()
        await engine.model.answer_until(task)


async def test_a_full_batch_that_arrives_while_the_model_runs_is_queued_at_once():
    async with gated_engine(max_batch=4) as engine:
        tasks = [start(engine, evaluation([0]))]
        running = await engine.model.next()
        tasks.append(start(engine, evaluation(range(1, 5))))
        queued = await engine.model.next()
        assert (running.size, queued.size) == (1, 4)
        running.answer()
        queued.answer()
        await asyncio.gather(*tasks)


async def test_batches_fill_up_although_the_cache_answers_some_of_each():
    async with gated_engine(max_batch=20, cache_bytes=2**20) as engine:
        await engine.model.answer_until(start(engine, evaluation([0])))
        two_in_five_cached = [0 if number % 5 < 2 else number for number in range(400)]
        sizes = await engine.model.answer_until(start(engine, evaluation(two_in_five_cached)))
        assert sizes[0] == 12
        assert all(16 <= size <= 20 for size in sizes[-5:-1])


async def test_a_long_evaluation_does_not_hold_up_a_short_one():
    async with gated_engine(max_batch=2) as engine:
        long = start(engine, evaluation(range(40)))
        short = start(engine, evaluation([40]))
        for _ in range(6):
            (await engine.model.next()).answer()
        await short
        assert not long.done()
        await engine.model.answer_until(long)


async def test_the_cache_spares_the_model_and_changes_no_result():
    async with gated_engine(cache_bytes=2**20) as engine:
        await engine.model.answer_until(start(engine, search(0)))
        await start(engine, again := search(0))
        assert (again.result.stats.network_calls, again.result.stats.cache_hits) == (0, 33)
        assert_as_if_alone(again)


@pytest.mark.parametrize("make_job", [lambda: search(0), lambda: evaluation(range(30))])
async def test_a_cancelled_job_stops_using_the_model(make_job):
    async with gated_engine(max_batch=4) as engine:
        blocker, release = await saturate(engine)
        doomed = start(engine, make_job())
        doomed.cancel()
        await asyncio.sleep(0)
        survivor = start(engine, evaluation([51]))
        release()
        assert await engine.model.answer_until(blocker, survivor) == [1]


async def test_a_search_cancelled_while_the_model_runs_harms_no_other():
    async with gated_engine() as engine:
        doomed = start(engine, search(0, simulations=100_000))
        running = await engine.model.next()
        survivor = start(engine, job := search(1))
        doomed.cancel()
        await asyncio.sleep(0)
        answer_in_turn(engine, running)
        assert await engine.model.answer_until(survivor) == [1, 16, 8, 4, 4]
        assert_as_if_alone(job)


async def test_output_that_is_not_finite_fails_only_the_jobs_that_it_touches():
    bad_inputs = SHOGI.leaves([position(0)]).inputs

    def poisoned(leaves):
        evaluations = scrambled(leaves)
        evaluations.values[(leaves.inputs == bad_inputs).all(axis=1)] = np.nan
        return evaluations

    async with gated_engine() as engine:
        jobs = [search(0), evaluation([0, 1]), search(1), evaluation([1, 2])]
        task = start(engine, *jobs)
        (await engine.model.next()).answer(poisoned)
        await engine.model.answer_until(task)
        assert [type(job.result) for job in jobs[:2]] == [EvaluationError] * 2
        for job in jobs[2:]:
            assert_as_if_alone(job)


async def test_a_passing_model_error_fails_no_job():
    async with gated_engine() as engine:
        failing = start(engine, *(jobs := [search(0), evaluation([1])]))
        running = await engine.model.next()
        survivor = start(engine, job := search(2))
        running.future.set_exception(MemoryError())
        await engine.model.answer_until(failing, survivor)
        for each in (*jobs, job):
            assert_as_if_alone(each)


@pytest.mark.parametrize(
    "memory",
    [Memory(2, 2**30), Memory(1000, 2**17)],
    ids=["queue", "memory"],
)
async def test_a_full_server_refuses_and_recovers(memory):
    async with gated_engine(memory=memory) as engine:
        task = start(engine, search(0), evaluation(range(22)))
        await start(engine, refused := search(2))
        assert isinstance(refused.result, OverloadedError)
        await engine.model.answer_until(task)
        await engine.model.answer_until(start(engine, retried := search(2)))
        assert_as_if_alone(retried)


async def test_a_refused_job_is_freed_without_the_cycle_collector():
    async with gated_engine(memory=Memory(0, 2**30)) as engine:
        await start(engine, job := evaluation([0]))
        assert isinstance(job.result, OverloadedError)
        job = weakref.ref(job)
        assert job() is None


async def test_a_search_that_can_never_fit_is_invalid():
    async with gated_engine(memory=Memory(10, 2**20)) as engine:
        await start(engine, job := search(0, simulations=100_000))
        assert isinstance(job.result, InvalidInputError)


async def test_when_the_engine_dies_all_jobs_fail_at_once():
    async with gated_engine() as engine:
        waiting = start(engine, search(0))
        (await engine.model.next()).future.set_result([])
        with pytest.raises(StoppedError, match="the engine has failed"):
            await waiting
        with pytest.raises(StoppedError, match="the engine has failed"):
            await start(engine, search(1))
        assert engine.ended.result() is not None


async def sizes_by_client(engine, jobs_by_client):
    """How many rows of the next batch belong to each client's evaluation."""
    batch = await engine.model.next()
    rows = {row.tobytes() for part in batch.parts for row in part.inputs}
    batch.answer()
    inputs = [SHOGI.leaves(job.rows).inputs for job in jobs_by_client]
    return [sum(row.tobytes() in rows for row in its_inputs) for its_inputs in inputs]


async def test_clients_get_equal_shares_however_much_they_ask():
    async with gated_engine(max_batch=8) as engine:
        blocker, release = await saturate(engine)
        greedy, modest = evaluation(range(80)), evaluation(range(80, 100))
        tasks = [start(engine, greedy, client="greedy"), start(engine, modest, client="modest")]
        release()
        assert await sizes_by_client(engine, [greedy, modest]) == [4, 4]
        await engine.model.answer_until(blocker, *tasks)


async def test_interactive_work_goes_first_and_background_work_does_not_starve():
    async with gated_engine(max_batch=8) as engine:
        blocker, release = await saturate(engine)
        fleet, player = evaluation(range(40)), evaluation(range(40, 50))
        tasks = [start(engine, fleet, background=True), start(engine, player)]
        release()
        shares = [await sizes_by_client(engine, [fleet, player]) for _ in range(3)]
        assert shares == [[1, 7], [5, 3], [8, 0]]
        await engine.model.answer_until(blocker, *tasks)


async def test_more_shares_than_a_batch_holds_take_turns():
    async with gated_engine(max_batch=2) as engine:
        blocker, release = await saturate(engine)
        jobs = [evaluation(range(10 * i, 10 * i + 10)) for i in range(6)]
        tasks = [start(engine, job, client=i) for i, job in enumerate(jobs)]
        release()
        shares = [await sizes_by_client(engine, jobs) for _ in range(6)]
        assert np.sum(shares, axis=0).tolist() == [2] * 6
        await engine.model.answer_until(blocker, *tasks)


@pytest.mark.parametrize("background", [False, True])
async def test_a_fleet_stays_within_the_batch_and_changes_no_result(background):
    async with gated_engine(max_batch=24) as engine:
        jobs = [search(number) for number in range(18)] + [evaluation(range(20, 90))]
        shares = [{"client": i % 7, "background": background} for i in range(len(jobs))]
        tasks = [start(engine, job, **share) for job, share in zip(jobs, shares, strict=True)]
        assert max(await engine.model.answer_until(*tasks)) <= 24
        for job in jobs:
            assert_as_if_alone(job)


class Quick(Model):
    """It notes the threads that run it, and fails on a batch of three."""

    version = description = "quick"
    max_batch, cost = 64, BatchCost(fixed=1e-4, per_row=1e-4)

    def __init__(self):
        self.threads, self._pool = [], ThreadPoolExecutor(1, "model")
        self._last_batch_sent = threading.Event()

    def submit(self, parts):
        if len(parts[0]) == 2:
            self._last_batch_sent.set()
        return self._pool.submit(lambda: list(map(self.evaluate, parts)))

    def evaluate(self, leaves):
        self.threads.append(threading.current_thread().name[:5])
        if len(leaves) == 3:
            raise MemoryError
        if len(leaves) == self.max_batch:  # Once this is done, the rows left over would be alone.
            self._last_batch_sent.wait(10)
        return scrambled(leaves)


async def test_the_engine_runs_only_short_lone_batches_itself():
    async with running_engine(SHOGI, model := Quick()) as engine:
        jobs = [evaluation(range(rows)) for rows in (3, 2, 60, 66)]
        for job in jobs:
            await start(engine, job)
    failed, *recovery = model.threads[:-4]
    assert [failed, *model.threads[-4:]] == ["searc", "searc", "model", "model", "model"]
    assert recovery
    assert not {"searc", "model"} & set(recovery)
    for job in jobs:
        assert_as_if_alone(job)
