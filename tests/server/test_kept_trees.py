"""A kept tree never costs a running search its memory."""

import asyncio

import pytest

from leafpool_search import GumbelConfig, ISMCTSConfig, Limits, StopReason
from leafpool_search.core.job import AnalysisOptions, Job
from leafpool_server.engine import Memory
from support.gated_model import gated_engine, start
from support.server import eventually

pytestmark = pytest.mark.asyncio

MEMORY = 4 * 2**20


async def result_of(engine, job):
    await engine.model.answer_until(start(engine, job))
    return job.result


async def analyze(engine, key="", nodes=64, moves=(), config=None):
    options = AnalysisOptions(limits=Limits(nodes=nodes), open_ended=True)
    job = Job(engine.game.position(moves=moves), config or GumbelConfig(), 0, options)
    job.tree_key, job.history = key, ("", *moves)
    return await result_of(engine, job)


async def fill(engine):
    for key in "abcd":
        await analyze(engine, key, nodes=1400)


async def test_a_search_with_a_budget_takes_the_memory_of_the_oldest_trees():
    async with gated_engine(memory=Memory(10, MEMORY)) as engine:
        await fill(engine)
        job = Job(engine.game.position(), GumbelConfig(simulations=2900, leaf_batch=64))
        assert (await result_of(engine, job)).stats.simulations == 2900
        assert (await analyze(engine, "d")).analysis.reused_visits == 1400
        assert (await analyze(engine, "a")).analysis.reused_visits == 0


async def test_a_search_takes_the_memory_of_another_models_trees():
    memory = Memory(10, MEMORY)
    async with (
        gated_engine("connect_four", memory=memory) as other,
        gated_engine(memory=memory) as keeper,
    ):
        await fill(keeper)
        assert (await analyze(other, nodes=15000)).stop_reason is StopReason.NODE_LIMIT
        assert (await analyze(keeper, "a")).analysis.reused_visits == 0


async def test_ismcts_keeps_nothing():
    memory = Memory(10, MEMORY)
    async with gated_engine("leduc_poker", memory=memory) as engine:
        await analyze(engine, "key", moves=("Kh", "?"), config=ISMCTSConfig())
        # The search thread may count its memory anew only after it has answered.
        await asyncio.to_thread(eventually, lambda: memory.held_bytes == 0)
