"""A win that holds in every world is played, and a lucky one is not taken for such."""

import pytest

from leafpool_search import ISMCTSConfig, Searcher, load_game, uniform
from leafpool_search.plugin import StepRefusedError
from support.worlds import Turn, Worlds, bandit, coin, search


def selections(count, end, mover=0):
    """So many further choices of one player, of which only the last option leads on to `end`."""
    for number in range(count):
        moves = {f"{number} {option}": 0.0 for option in range(2)}
        end = Turn(f"choice {number}", moves | {"on": end}, mover, logits=(9, 9, -9))
    return end


@pytest.mark.parametrize("mover", [0, 1])
@pytest.mark.parametrize("further", range(4))
@pytest.mark.parametrize("budget", [1, 64])
def test_a_win_is_played_whatever_the_priors_the_noise_and_the_cap(mover, further, budget):
    sign = -1 if mover else 1
    moves = [0.9 * sign] * 25 + [selections(further, 1.0 * sign, mover)]
    rules = Worlds(bandit(*moves, logits=(0,) * 25 + (-50,), mover=mover))
    for seed in range(3):
        result = search(rules, 1, budget, seed)
        assert (result.action, result.policy[-1], result.root_value) == ("z", 1, 1)
        assert result.visits.sum() == budget


def test_a_wide_choice_elsewhere_does_not_hide_a_win():
    def wide(name, last):
        return Turn(name, {f"{name} {n}": 0.0 for n in range(9)} | {"last": last})

    rules = Worlds(bandit(wide("draw", 0.0), wide("attack", 1.0), logits=(0, -50)))
    assert search(rules).policy.tolist() == [0, 1]


def test_a_win_may_lead_through_a_choice_that_differs_from_world_to_world():
    endings = [Turn(f"drew {card}", {f"discard {card}": 1.0}) for card in "xy"]
    rules = Worlds(*(bandit(0.0, ending, logits=(0, -50)) for ending in endings))
    assert search(rules).policy.tolist() == [0, 1]


def test_of_two_wins_the_shorter_is_played_so_that_the_game_ends():
    assert search(Worlds(bandit(selections(1, 1.0), 1.0, logits=(9, 0)))).action == "b"


def guess(left):
    return Turn("guess", {"left": left, "right": -left})


LUCKY = {
    "world": (*[1.0] * 4, -1.0),
    "chance": (coin(1.0, -1.0, 0.8),),
    "guess": (guess(1.0), guess(-1.0)),
    "refusal": (*[1.0] * 4, StepRefusedError()),
    "opponent's blunder": (Turn("reply", {"blunder": 1.0, "best": -1.0}, mover=1),),
    "payoff under 1": (0.99,),
}


@pytest.mark.parametrize("outcomes", LUCKY.values(), ids=LUCKY)
def test_a_win_that_needs_luck_gives_way_to_the_prior_and_to_a_sure_one(outcomes):
    def played(other, logits, seed):
        worlds = [bandit(outcome, other, logits=logits) for outcome in outcomes]
        return search(Worlds(*worlds, chance=True), 2, 4, seed).action

    for seed in range(8):
        assert played(0.0, (-50, 0), seed) == "b"
        assert played(selections(1, 1.0), (0, -50), seed) == "b"


def test_a_nearly_sure_win_gives_way_to_a_sure_one():
    rules = Worlds(bandit(coin(1.0, -1.0, 0.98), 1.0, logits=(0, -50)), chance=True)
    assert {search(rules, 1, 1, seed).action for seed in range(12)} == {"b"}


def test_each_of_many_searches_finds_its_own_win():
    game = load_game("connect_four")
    positions = [game.position(moves=list(moves)) for moves in ("121212", "767676", "44")] * 400
    results = Searcher(game, uniform).search(positions, ISMCTSConfig(simulations=1))
    assert {result.action for result in results[::3]} == {"1"}
    assert {result.action for result in results[1::3]} == {"7"}
    assert max(result.root_value for result in results[2::3]) == 0
