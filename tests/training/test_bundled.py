"""The bundled models have learned. `docs/bundled-models.md` has the full measurements."""

import contextlib
import random
from pathlib import Path

import numpy as np
import pytest

from leafpool_search import GumbelConfig, Searcher, load_game
from leafpool_server.models import load_model

HARD_POSITIONS = Path(__file__).parents[2] / "benchmarks" / "connect_four_hard.txt"


@contextlib.contextmanager
def bundled(name):
    game = load_game(name)
    with contextlib.closing(load_model(game, None, device="cpu")) as model:
        yield game, model.evaluate


def test_connect_four_finds_most_best_moves_in_solved_positions():
    """With no network, 32 simulations find 16%."""
    cases = [line.split() for line in HARD_POSITIONS.read_text().splitlines()[:200]]
    with bundled("connect_four") as (game, evaluate):
        positions = [game.position(moves=list(moves)) for moves, _ in cases]
        results = Searcher(game, evaluate).search(positions, GumbelConfig())
    hits = [result.action in best for result, (_, best) in zip(results, cases, strict=True)]
    assert np.mean(hits) > 0.87


@pytest.mark.parametrize("name", ["shogi", pytest.param("othello", marks=pytest.mark.slow)])
def test_a_random_player_is_beaten_from_both_sides(name):
    luck = random.Random(0)
    with bundled(name) as (game, evaluate):
        searcher = Searcher(game, evaluate)
        for side in (0, 1):
            moves = []
            while (position := game.position(moves=moves)).outcome is None and len(moves) < 150:
                if position.mover == side:
                    moves.append(searcher.search([position])[0].action)
                else:
                    moves.append(luck.choice(game.legal_actions(position)))
            assert position.outcome.winner == side


def test_leduc_raises_a_pair_and_folds_the_worst_hand():
    with bundled("leduc_poker") as (game, evaluate):
        hands = [game.position(moves=f"? {card} raise call Ks raise") for card in ("Kh", "Jh")]
        evaluations = evaluate(game.leaves(hands))
    likeliest = evaluations.logits.reshape(2, 3).argmax(1)
    assert [game.legal_actions(hands[0])[action] for action in likeliest] == ["raise", "fold"]
    assert evaluations.values[0] > 0 > evaluations.values[1]
