"""A short soak. Whether memory and speed are steady takes an hour to tell: see `make soak`."""

from collections import Counter

import pytest

from robustness.soak import Plan, Soak, Window, verdict
from robustness.traffic import ABANDONED, CUT, miscounts


@pytest.mark.slow
def test_calls_and_games_come_exactly_once_through_a_hung_model_and_a_rolling_restart(tmp_path):
    soak = Soak(
        Plan(minutes=0.1, swap_seconds=2, batch_seconds=3, run_games=40, windows=1), tmp_path
    )
    soak.run()
    assert soak.outages == {"hang": 1, "restart": 2}
    assert soak.counted["Search", "UNAVAILABLE"], "no call met the hung model"
    assert soak.fleet.games
    assert soak.windows[0].instructions > 1000


@pytest.mark.slow
def test_the_verdict_notices_a_leak_and_a_slowdown_but_not_the_warm_up():
    before = [Window(100, 900)] * 5 + [Window(400, 200)] * 10
    assert verdict(before + [Window(400, 200)] * 5) == (0, 0)
    assert verdict(before + [Window(500, 300)] * 5) == (0.25, 0.5)


@pytest.mark.parametrize(
    ("counted", "agrees"),
    [
        ({"OK": 5, "UNAVAILABLE": 9}, True),
        ({"OK": 6, "UNAVAILABLE": 1}, True),
        ({"OK": 4, "UNAVAILABLE": 1}, False),
        ({"OK": 6, "CANCELLED": 1, "UNAVAILABLE": 1}, False),
        ({"OK": 5, "NOT_FOUND": 1, "UNAVAILABLE": 1}, False),
        ({"OK": 5}, False),
    ],
)
@pytest.mark.slow
def test_only_retries_and_abandoned_calls_may_part_the_counts(counted, agrees):
    answers = Counter({("Analyze", "OK"): 5, ("Analyze", ABANDONED): 1, ("Analyze", CUT): 1})
    wrong = miscounts(answers, {("Analyze", code): n for code, n in counted.items()})
    assert (not wrong) == agrees
