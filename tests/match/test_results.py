"""Records and statistics."""

import json
import math
import random

import pytest

from leafpool_client.match import MatchError, read_records, summarize, write_record
from leafpool_client.match.statistics import elo, score_estimate


def game(pair, side_of_a, winner):
    return {
        "game": "connect_four",
        "start": "",
        "moves": [str(pair)],
        "winner": winner,
        "value": {0: 1, 1: -1, None: 0}[winner],
        "rule": "full_board" if winner is None else "four_in_a_row",
        "decisions": [{"ply": 0, "mover": 0, "value": None, "seconds": 0.5}],
        "players": ["先手", "b"],
        "pair": pair,
        "side_of_a": side_of_a,
    }


def changed(**fields):
    return json.dumps({"leafpool_match": 1, **game(0, 0, 0), **fields})


def test_a_summary_by_hand():
    summary = summarize(
        [game(0, 0, 0), game(1, 1, None), game(0, 1, 1), game(1, 0, 1), game(2, 0, 0)]
    )
    assert summary[:5] == (4, 2, 1, 1, 4)  # the last game has no partner
    assert (summary.score.value, summary.payoff.value) == (0.625, 0.25)
    assert summary.elo.value == pytest.approx(88.7, abs=0.1)
    assert summarize([game(0, 0, 0)]) is None


def test_joined_matches_count_in_full_although_their_pairs_share_numbers():
    won, lost = [game(0, 0, 0), game(0, 1, 1)], [game(0, 1, 0), game(0, 0, 1)]
    summary = summarize([*won, game(1, 0, 0), game(1, 1, 1), *lost])
    assert (summary.games, summary.wins, summary.losses) == (6, 4, 2)
    assert summary.score == score_estimate([1, 1, 0])


def test_a_clean_sweep_has_wilson_s_interval_for_its_pairs():
    estimate = score_estimate([1] * 10)
    assert estimate == pytest.approx((1, 0.7225, 1), abs=1e-4)
    assert (elo(1), elo(0)) == (math.inf, -math.inf)


@pytest.mark.parametrize("pairs", [10, 100])
@pytest.mark.parametrize("odds", [(1, 4, 6, 4, 1), (1, 0, 30, 0, 2), (0, 1, 2, 4, 20)])
def test_the_interval_holds_the_truth_about_95_times_in_100(pairs, odds):
    luck, scores = random.Random(0), (0, 0.25, 0.5, 0.75, 1)
    truth = sum(score * odd for score, odd in zip(scores, odds, strict=True)) / sum(odds)
    estimates = [score_estimate(luck.choices(scores, odds, k=pairs)) for _ in range(500)]
    covered = sum(each.low <= truth <= each.high for each in estimates) / len(estimates)
    assert 0.93 <= covered <= (1 if pairs == 10 else 0.995)


def test_records_come_back(tmp_path):
    games = [game(0, 0, None), game(0, 1, 1)]
    with (tmp_path / "games").open("w") as file:
        for each in games:
            write_record(file, each)
    assert list(read_records([tmp_path / "games"] * 2)) == games * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"leafpool_match": 1, "ga', "line 2 is not JSON"),
        ("[]", "not a record"),
        (json.dumps({"leafpool_match": 3}), "has format 3, and this release reads 1 to 2"),
        (json.dumps({"leafpool_match": 1, "game": "shogi"}), "has no decisions, moves"),
        (changed(start=None, value="1"), "line 2 is damaged in its start, value$"),
        (changed(moves=[4]), "damaged in its moves$"),
        (changed(decisions=None), "damaged in its decisions$"),
        (changed(decisions=[{"ply": 0}]), "damaged in its decisions$"),
        (changed(decisions=[{"ply": 1, "mover": 0, "value": 0}]), "damaged in its decisions$"),
        (changed(decisions=[{"ply": 0, "mover": -1, "value": 0}]), "damaged in its decisions$"),
    ],
)
def test_a_bad_record_is_named(tmp_path, line, message):
    (tmp_path / "games").write_text(f"\n{line}")
    with pytest.raises(MatchError, match=message):
        list(read_records([tmp_path / "games"]))
