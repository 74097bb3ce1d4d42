"""Elo ratings of many players."""

import itertools
import math

import numpy as np
import pytest

from leafpool_client.match import MatchError, rate
from leafpool_client.match.ratings import elo_estimates
from leafpool_client.match.statistics import elo, score_estimate


def pair(number, a, b, a_wins):
    return [
        {
            "players": [b, a] if side else [a, b],
            "winner": side if won else 1 - side,
            "pair": number,
            "side_of_a": side,
        }
        for side, won in enumerate(a_wins)
    ]


def test_records_are_rated_by_name_and_by_whole_pairs():
    games = [*pair(0, "a", "b", (1, 1)), *pair(0, "c", "b", (1, 0)), *pair(1, "a", "d", (0,))]
    games[1], games[3] = games[3], games[1]
    a, b, c = rate(games)
    assert [each[:3] for each in (a, b, c)] == [("a", 2, 1), ("b", 4, 0.25), ("c", 2, 0.5)]
    assert a.elo.value > c.elo.value > b.elo.value
    assert a.elo.value + b.elo.value + c.elo.value == pytest.approx(0, abs=1e-6)
    assert rate([]) == []
    with pytest.raises(MatchError, match="no game between them"):
        rate([*pair(0, "a", "b", (1, 1)), *pair(0, "c", "d", (1, 1))])


def test_two_players_get_the_difference_and_the_interval_of_their_summary():
    scores = [1, 0.5, 0.5, 0.75, 0.25, 1] * 200
    lead = [2 * each for each in elo_estimates({("a", "b"): scores})["a"]]
    assert lead == pytest.approx(list(map(elo, score_estimate(scores))), abs=0.5)


def test_clean_sweeps_are_finite_and_in_order():
    ratings = elo_estimates({names: [1] * 50 for names in itertools.combinations("abcd", 2)})
    assert all(math.isfinite(figure) for each in ratings.values() for figure in each)
    assert sorted(ratings, key=ratings.get) == list("dcba")
    assert ratings["a"].low > ratings["d"].high


@pytest.mark.parametrize(
    ("truth", "pairs"),
    [((-50, 0, 50), 10), ((-200, -50, 0, 100, 150), 50), (range(-875, 876, 250), 50)],
)
@pytest.mark.parametrize("alike", [0, 1], ids=["independent games", "both games alike"])
def test_the_intervals_hold_the_truth_about_95_times_in_100(truth, pairs, alike):
    luck, covered = np.random.default_rng(0), []

    def scores(lead):
        wins = luck.random((pairs, 2 - alike)) < 1 / (1 + 10 ** (-lead / 400))
        return wins.mean(axis=1).tolist()

    for _ in range(600 // len(truth)):
        played = {(a, b): scores(a - b) for a, b in itertools.combinations(truth, 2)}
        covered += [each.low <= true <= each.high for true, each in elo_estimates(played).items()]
    assert 0.925 <= np.mean(covered) <= 0.985
