"""On a fast device, a lone search gathers its next wave while the model runs the last."""

import asyncio
import threading

import pytest

from leafpool_search import BatchCost, GumbelConfig, Limits, load_game
from leafpool_search.core.job import AnalysisOptions, Job
from support.gated_model import running_engine
from support.hashed_model import HashedModel

SHOGI = load_game("shogi")


class FastDevice(HashedModel):
    cost = BatchCost(fixed=300e-6, per_row=2e-6)

    def __init__(self):
        super().__init__(max_batch=128)
        self.inline_rows = 0  # A search thread has waited for these.

    def evaluate(self, leaves):
        if threading.current_thread().name.startswith("search"):
            self.inline_rows += len(leaves)
        return super().evaluate(leaves)


async def inline_share(options):
    async with running_engine(SHOGI, model := FastDevice()) as engine:
        done = engine.run([job := Job(SHOGI.position(), GumbelConfig(), 0, options)])
        while not done.done():
            if sum(model.sizes) > 8192:
                engine.hurry()
            await asyncio.sleep(0.005)
    assert job.result.stats.simulations > 0
    return model.inline_rows / sum(model.sizes)


@pytest.mark.asyncio
async def test_a_search_on_the_clock_leaves_its_waves_to_the_thread_of_the_model():
    limits = Limits(seconds=600)
    options = AnalysisOptions(limits=limits, open_ended=True, max_width=64, cost=FastDevice.cost)
    assert await inline_share(options) < 0.1


@pytest.mark.asyncio
async def test_a_search_that_could_only_wait_runs_its_own_passes():
    assert await inline_share(None) == 1
