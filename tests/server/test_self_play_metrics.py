"""The metrics of self-play, against a count of the games that a server sent."""

import math

import pytest
from prometheus_client.parser import text_string_to_metric_families

from leafpool_client import position
from leafpool_client.v1 import leafpool_pb2 as pb


def scrape(server):
    """Return Connect Four's self-play metrics, by name and then outcome, without their buckets."""
    return {
        (each.name.removeprefix("leafpool_selfplay_"), each.labels.get("outcome")): each.value
        for family in text_string_to_metric_families(server.metrics_text())
        for each in family.samples
        if "selfplay" in each.name and each.labels["game"] == "connect_four"
        if "le" not in each.labels
    }


def test_games_without_a_decision_count_too(server, client):
    where, play = position("connect_four"), {"full_search_share": 1e-9}
    before = scrape(server)
    list(client.self_play(pb.SelfPlayRequest(position=where, play=play, seeds=range(3))))
    counted = {key[0]: value - before[key] for key, value in scrape(server).items()}
    assert (counted["game_moves_count"], counted["target_entropy_count"]) == (3, 0)


def test_the_metrics_count_what_was_played(server, client):
    request = pb.SelfPlayRequest(
        position=position("connect_four", moves="1 7 1 7 2 6 6"),  # No other test begins here.
        config={"puct": {"simulations": 64}},
        play={"resign_below": -0.01, "played_out_share": 0.5},
        seeds=[*range(150), *range(20)],
        max_moves=20,
    )
    before = scrape(server)
    games = list(client.self_play(request))
    counted = {key: value - before[key] for key, value in scrape(server).items()}

    def winner(game):
        return game.outcome.winner if game.outcome.HasField("winner") else None

    checks = [game for game in games if game.HasField("would_resign")]
    shares = [p for game in games for each in game.decisions for p in each.search.policy if p]
    expected = {
        ("games_total", "player_0_won"): sum(winner(game) == 0 for game in games),
        ("games_total", "player_1_won"): sum(winner(game) == 1 for game in games),
        ("games_total", "draw"): sum(winner(game) is None for game in games),
    } | {
        (name, None): value
        for name, value in {
            "repeated_games_total": len(games) - len({tuple(g.position.moves) for g in games}),
            "resignations_total": sum(game.outcome.rule == "resignation" for game in games),
            "resignation_checks_total": len(checks),
            "false_resignations_total": sum(winner(g) != 1 - g.would_resign for g in checks),
            "game_moves_count": len(games),
            "game_moves_sum": sum(len(game.position.moves) - 7 for game in games),
            "target_entropy_count": sum(len(game.decisions) for game in games),
            "target_entropy_sum": -sum(p * math.log(p) for p in shares),
        }.items()
    }
    assert all(expected.values())
    assert counted == pytest.approx(expected, rel=1e-4)
