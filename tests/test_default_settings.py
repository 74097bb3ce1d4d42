"""A game's declared settings, and how a request's own combine with them."""

import pytest

from leafpool_search import GameError, InvalidInputError, ISMCTSConfig, default_config, load_game
from leafpool_search.plugin import PluginGame
from support.worlds import Worlds, bandit


def declaring(**settings):
    rules = Worlds(bandit(0.0))
    rules.default_settings = settings
    return PluginGame(rules, check=False)


def test_settings_replace_the_declared_ones_singly_and_the_budget_as_a_whole():
    game = declaring(simulations=200, c_puct=1, max_depth=5)
    assert default_config(game) == ISMCTSConfig(simulations=200, c_puct=1, max_depth=5)
    config = default_config(game, determinizations=4, c_puct=2)
    assert config == ISMCTSConfig(determinizations=4, c_puct=2, max_depth=5)


@pytest.mark.parametrize("settings", [{"c_putt": 1}, {"c_puct": -1}, {"c_puct": [1]}])
def test_invalid_declared_settings_are_the_games_fault(settings):
    with pytest.raises(GameError, match="default_settings of worlds"):
        default_config(declaring(**settings))


@pytest.mark.parametrize(
    "given",
    [
        {"root_selection": "visit"},
        {"root_selection": "gumbel_sequential_halving", "step_size": 2},
        {"policy_target": "gumbel_q"},
        {"policy_target": "visit"},
        {"gumbel_scope": "tree"},
        {"gumbel_value_scale": 0.01},
        {"gumbel_scale": 2},
        {"c_puct": 0},
        {"progress_weight": 0},
        {"fixed_hidden": True},
    ],
)
def test_a_setting_of_the_tree_search_sets_mirror_descent_aside(given):
    game = declaring(root_selection="mirror_descent", simulations=500)
    assert default_config(game, **given) == ISMCTSConfig(**given)


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"simulations": 200, "gumbel_scale": 0},
        {"determinizations": 4, "max_depth": 10},
        {"step_size": 2, "progress_weight": 0},
        {"policy_target": "mirror_descent"},
        {"q_temperature": 0.1},
    ],
)
def test_poker_keeps_mirror_descent_under_settings_that_suit_it(given):
    expected = ISMCTSConfig(root_selection="mirror_descent", **given)
    assert default_config(load_game("leduc_poker"), **given) == expected


def test_the_target_of_mirror_descent_needs_that_search():
    with pytest.raises(InvalidInputError, match="policy_target: mirror_descent needs"):
        ISMCTSConfig(policy_target="mirror_descent")
