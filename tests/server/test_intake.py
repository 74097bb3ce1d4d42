"""Crowds of small calls on a model that needs no wait."""

import asyncio

import pytest

from leafpool_search import GumbelConfig, Searcher, load_game, uniform
from leafpool_search.forest import Job
from leafpool_server.engine.intake import MAX_GROUP, Intake
from leafpool_server.models.uniform import UniformModel
from support.evaluators import essence
from support.gated_model import running_engine, start
from support.positions import random_moves

pytestmark = pytest.mark.asyncio

GAME = load_game("connect_four")


async def groups_of(calls, turns_apart, monkeypatch):
    monkeypatch.setattr("leafpool_server.engine.intake.MAX_HOLD_SECONDS", 60)
    groups = []
    intake = Intake(groups.append)
    for call in range(calls):
        intake.hold(call)
        for _ in range(turns_apart):
            await asyncio.sleep(0)
    while sum(map(len, groups)) < calls:  # noqa: ASYNC110 (it is the loop's turns that count)
        await asyncio.sleep(0)
    return list(map(len, groups)), intake.crowded


async def test_calls_that_follow_closely_go_together(monkeypatch):
    assert await groups_of(MAX_GROUP + 5, 3, monkeypatch) == ([MAX_GROUP, 5], True)


async def test_calls_far_apart_go_alone_and_end_the_crowd(monkeypatch):
    assert await groups_of(3, 200, monkeypatch) == ([1, 1, 1], False)


def search(number, simulations=32):
    position = GAME.position(moves=random_moves(GAME, number, 6))
    return Job(position, GumbelConfig(simulations=simulations, gumbel_scale=1), seed=number)


async def test_a_call_cancelled_while_held_stops_and_harms_no_other():
    async with running_engine(GAME, UniformModel()) as engine:
        await start(engine, search(0))
        jobs = list(map(search, range(8)))
        calls = [start(engine, job) for job in jobs]
        start(engine, doomed := search(8, simulations=1_000_000)).cancel()
        await asyncio.gather(*calls)
        while engine.open_jobs:  # noqa: ASYNC110 (a cancelled call has nothing to wait on)
            await asyncio.sleep(0.001)
    assert "cancelled" in str(doomed.result)
    for job in jobs:
        (alone,) = Searcher(GAME, uniform).search([job.position], job.config, [job.seed])
        assert essence(job.result) == essence(alone)
