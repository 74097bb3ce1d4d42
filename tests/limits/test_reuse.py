import pytest

from leafpool_search import Analyst, GumbelConfig, Limits, load_game, uniform
from support.evaluators import essence, scrambled
from support.positions import random_moves

CONNECT_FOUR, SHOGI = load_game("connect_four"), load_game("shogi")
LIMITS = Limits(nodes=400)


@pytest.mark.parametrize("plies", [0, 1, 2])
def test_the_next_search_goes_on_from_the_subtree(plies):
    analyst = Analyst(SHOGI, scrambled)
    first = analyst.analyze(limits=LIMITS)
    second = analyst.analyze("", first.pv[:plies], limits=LIMITS)
    kept = second.analysis.reused_visits
    assert kept > 0
    assert (second.visits.sum(), second.stats.simulations) == (kept + 400, 400)
    assert second.actions == SHOGI.legal_actions(SHOGI.position(moves=first.pv[:plies]))
    if plies == 1:
        assert kept == first.analysis.lines[0].visits - 1


@pytest.mark.parametrize(
    "changed",
    [
        {"moves": "2g2f"},
        {"moves": "7g7f 3c3d 1g1f 1c1d 9g9f 9c9d"},
        {"start": "4k4/9/9/9/9/9/2P6/9/4K4 b - 1"},
        {"config": GumbelConfig(c_scale=0.1)},
    ],
)
def test_any_other_search_starts_afresh(changed):
    analyst, request = Analyst(SHOGI, scrambled), {"moves": "7g7f", "limits": LIMITS, "seed": 0}
    analyst.analyze(**request)
    result = analyst.analyze(**request | changed)
    assert result.analysis.reused_visits == 0
    assert essence(result) == essence(Analyst(SHOGI, scrambled).analyze(**request | changed))


def test_a_reused_tree_frees_the_branches_that_the_game_has_left():
    analyst = Analyst(SHOGI, scrambled)
    first = analyst.analyze(limits=Limits(nodes=20_000))
    second = analyst.analyze("", first.pv[:2], limits=Limits(nodes=1))
    kept_share = second.analysis.reused_visits / 20_000
    assert 0 < kept_share < 0.3
    assert second.analysis.tree_bytes < (1.2 * kept_share + 0.25) * first.analysis.tree_bytes


def test_a_tree_survives_a_ponder_miss():
    ponderer, waiter = Analyst(CONNECT_FOUR, uniform), Analyst(CONNECT_FOUR, uniform)
    for analyst in (ponderer, waiter):
        move, guess, *_ = analyst.analyze(limits=Limits(nodes=4000), seed=0).pv
    assert ponderer.analyze("", [move, guess], limits=LIMITS).analysis.reused_visits > 0
    played = [move, "1" if guess != "1" else "2"]
    missed, waited = (
        each.analyze("", played, limits=LIMITS, seed=0) for each in (ponderer, waiter)
    )
    assert missed.analysis.reused_visits == waited.analysis.reused_visits > 0
    assert essence(missed) == essence(waited)


def test_a_game_stays_inside_its_memory():
    analyst, moves, reused = Analyst(SHOGI, scrambled), [], []
    for _ in range(20):
        result = analyst.analyze("", moves, limits=Limits(nodes=600, memory_bytes=2**22))
        assert result.stats.simulations == 600
        moves.append(result.action)
        reused.append(result.analysis.reused_visits > 0)
        assert result.analysis.tree_bytes <= 2**21
    assert all(reused[1:])


def test_a_kept_tree_knows_the_games_repetitions():
    shuffle, analyst = ["5i5h", "5a5b", "5h5i", "5b5a"], Analyst(SHOGI, uniform)
    start = "4k4/9/9/9/9/9/9/9/4K4 b - 1"
    for played in range(12):
        result = analyst.analyze(
            start, (shuffle * 3)[:played], limits=Limits(nodes=3000), line_count=8
        )
    assert result.analysis.reused_visits > 0
    assert ["5b5a"] in [line.pv for line in result.analysis.lines]  # the fourth time ends the game


@pytest.mark.slow
def test_more_simulations_play_better():
    def score(first, second, opening):
        analysts = [(Analyst(CONNECT_FOUR, uniform), Limits(nodes=n)) for n in (first, second)]
        moves = list(opening)
        while (position := CONNECT_FOUR.position(moves=moves)).outcome is None:
            analyst, limits = analysts[position.mover]
            moves.append(analyst.analyze("", moves, limits=limits).action)
        return CONNECT_FOUR.payoff(position)

    openings = [random_moves(CONNECT_FOUR, seed, 4) for seed in range(20)]
    for weak, strong in [(16, 200), (200, 3000)]:
        assert sum(score(strong, weak, o) - score(weak, strong, o) for o in openings) >= 12


def test_a_depth_limit_stops_at_the_first_wave_that_reaches_it_in_a_kept_tree():
    """The first search has found the nodes that the second meets, so its waves need no step."""
    analyst, config = Analyst(CONNECT_FOUR, scrambled), GumbelConfig(leaf_batch=1, max_depth=2)
    analyst.analyze(limits=Limits(nodes=2000), config=config, seed=0)
    result = analyst.analyze(limits=Limits(depth=2), config=config, seed=0)
    assert (result.analysis.reused_visits, result.stats.simulations) == (2000, 1)
