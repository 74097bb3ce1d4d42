"""Single calls that overlap travel to the search thread together."""

import asyncio
import functools

import pytest

from leafpool_server.engine import intake
from leafpool_server.engine.intake import MAX_GROUP, QUIET_TURNS, Intake

pytestmark = pytest.mark.asyncio


@pytest.fixture(autouse=True)
def no_deadline(monkeypatch):
    monkeypatch.setattr(intake, "MAX_HOLD_SECONDS", 60)


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def test_a_lone_call_is_not_held():
    sent = []
    Intake().post(functools.partial(sent.append, "lone"), may_hold=False)
    assert sent == ["lone"]


async def test_calls_are_held_until_the_loop_is_quiet_and_keep_their_order():
    calls, sent = Intake(), []
    for number, may_hold in enumerate([True, False, True]):
        calls.post(functools.partial(sent.append, number), may_hold)
        await turns(QUIET_TURNS // 2)
        assert sent == []
    await turns(QUIET_TURNS)
    assert sent == [0, 1, 2]


async def test_a_steady_stream_goes_in_groups():
    calls, sent = Intake(), []
    for number in range(MAX_GROUP + 2):
        calls.post(functools.partial(sent.append, number), may_hold=True)
        await turns(1)
    assert sent == list(range(MAX_GROUP))
