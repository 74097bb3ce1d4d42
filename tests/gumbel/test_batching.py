"""How leaves are batched changes no result, unless the request asks for a wide batch."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafpool_search import GumbelConfig, Searcher, load_game, uniform
from support.evaluators import Recording, essence, scrambled
from support.plain_gumbel import plain_search, softmax
from support.positions import random_moves

CONNECT_FOUR, SHOGI = load_game("connect_four"), load_game("shogi")

seeds = st.integers(0, 2**64 - 1)
configs = st.builds(
    GumbelConfig,
    simulations=st.integers(0, 80),
    max_considered=st.integers(1, 20),
    c_visit=st.sampled_from([0, 50]),
    c_scale=st.sampled_from([0.1, 1]),
    gumbel_scale=st.sampled_from([0, 1]),
    max_depth=st.sampled_from([2, 512]),
)


@settings(max_examples=150)
@given(st.sampled_from([CONNECT_FOUR, SHOGI]), st.integers(0, 40), configs, seeds)
def test_sweeps_give_exactly_the_sequential_result(game, length, config, seed):
    position = game.position(moves=random_moves(game, seed, length))
    searcher = Searcher(game, scrambled)
    (swept,) = searcher.search([position], config, [seed])
    (sequential,) = searcher.search([position], dataclasses.replace(config, leaf_batch=1), [seed])
    assert essence(swept) == essence(sequential)
    assert swept.stats.collisions == 0


@settings(max_examples=150)
@given(st.integers(0, 40), configs, st.booleans(), seeds)
def test_a_batch_of_one_is_the_papers_algorithm(length, config, rescale, seed):
    config = dataclasses.replace(config, leaf_batch=1, rescale_values=rescale)
    moves = random_moves(CONNECT_FOUR, seed, length)
    position = CONNECT_FOUR.position(moves=moves)
    (result,) = Searcher(CONNECT_FOUR, scrambled).search([position], config, [seed])
    root, action = plain_search(CONNECT_FOUR, moves, scrambled, config, seed)
    assert (result.action, result.visits.tolist()) == (action, root.visits.tolist())
    assert result.q_values == pytest.approx(root.completed_q(), abs=1e-6)
    assert result.policy == pytest.approx(softmax(root.improved_logits()), abs=1e-6)


@pytest.mark.parametrize("leaf_batch", [None, 1])
@pytest.mark.parametrize("moves", ["4 1 4 1 4 2", "4 4 5 5 3"])
def test_long_runs_of_waves_that_meet_only_finished_games_change_nothing(moves, leaf_batch):
    config = GumbelConfig(simulations=3000, leaf_batch=leaf_batch)
    position = CONNECT_FOUR.position(moves=moves.split())
    (result,) = Searcher(CONNECT_FOUR, scrambled).search([position], config, [0])
    root, action = plain_search(CONNECT_FOUR, moves.split(), scrambled, config, 0)
    assert (result.action, result.visits.tolist()) == (action, root.visits.tolist())
    assert result.stats.network_evaluations < config.simulations / 2


@pytest.mark.parametrize(
    ("config", "sizes"),
    [
        (GumbelConfig(), [1, 16, 8, 4, 4]),
        (GumbelConfig(leaf_batch=1), [1] * 33),
        (GumbelConfig(rescale_values=True), [1] * 33),
        (GumbelConfig(simulations=10, leaf_batch=1000), [1, 10]),
        (GumbelConfig(policy_only=True), [1]),
    ],
)
def test_model_calls(config, sizes):
    evaluator = Recording(scrambled)
    (result,) = Searcher(SHOGI, evaluator).search([SHOGI.position()], config)
    assert evaluator.sizes == sizes
    assert (result.stats.network_calls, result.stats.network_evaluations) == (
        len(sizes),
        sum(sizes),
    )


@pytest.mark.parametrize("leaf_batch", [None, 1, 24])
@pytest.mark.parametrize("max_batch", [1, 7, 4096])
def test_other_searches_change_nothing(leaf_batch, max_batch):
    config = GumbelConfig(simulations=48, gumbel_scale=1, leaf_batch=leaf_batch)
    positions = [SHOGI.position(moves=random_moves(SHOGI, seed, 20)) for seed in range(6)]
    together = Searcher(SHOGI, scrambled, max_batch).search(positions, config, range(6))
    for seed, (position, result) in enumerate(zip(positions, together, strict=True)):
        (alone,) = Searcher(SHOGI, scrambled).search([position], config, [seed])
        assert essence(result) == essence(alone)


@given(st.integers(2, 64), st.integers(1, 200), st.integers(0, 40), seeds)
def test_a_wide_batch_spends_exactly_the_budget(width, simulations, length, seed):
    position = CONNECT_FOUR.position(moves=random_moves(CONNECT_FOUR, seed, length))
    evaluator = Recording(scrambled)
    config = GumbelConfig(simulations=simulations, leaf_batch=width)
    (result,) = Searcher(CONNECT_FOUR, evaluator).search([position], config)
    assert result.visits.sum() == result.stats.simulations == simulations
    assert max(evaluator.sizes) <= min(width, simulations)
    assert np.abs(result.q_values).max() <= 1


def test_virtual_loss_spreads_a_wide_batch():
    def collisions(virtual_loss):
        config = GumbelConfig(simulations=800, leaf_batch=32, virtual_loss=virtual_loss)
        (result,) = Searcher(SHOGI, scrambled).search([SHOGI.position()], config)
        return result.stats.collisions

    assert 0 < collisions(1) < collisions(0)


def test_the_reported_seed_repeats_a_search():
    searcher, config = Searcher(SHOGI, uniform), GumbelConfig(gumbel_scale=1)
    first, second = searcher.search([SHOGI.position()] * 2, config)
    (again,) = searcher.search([SHOGI.position()], config, [first.seed])
    assert essence(again) == essence(first)
    assert first.visits.tolist() != second.visits.tolist()
