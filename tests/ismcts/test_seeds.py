"""A seeded result depends on what the mover sees, the settings and the seed, and nothing else."""

import itertools
import random

import numpy as np
import pytest

from leafpool_search import CHANCE, ISMCTSConfig, LeafpoolError, Searcher, load_game
from leafpool_search.core.job import Job
from leafpool_search.games.leduc_poker import CARDS
from support.evaluators import essence, scrambled
from support.runners import running
from support.worlds import Turn, Worlds, bandit, coin, search

LEDUC = load_game("leduc_poker")
CONFIGS = [
    ISMCTSConfig(),
    ISMCTSConfig(gumbel_scope="tree", dirichlet_fraction=0.25, reuse_root_states=True),
    ISMCTSConfig(root_selection="visit", determinizations=3, leaf_batch=5, max_candidates=2),
]
LINES = [
    "",
    "raise",
    "call raise",
    "call call Qs",
    "raise call Js raise",
    "call call Ks call raise",
]


def whole(result):
    return essence(result), result.diagnostics


def random_positions(game, count, plies, rng):
    positions = []
    while len(positions) < count:
        moves, position, length = [], game.position(), rng.randrange(plies)
        while not position.outcome and (len(moves) < length or position.mover == CHANCE):
            moves.append(rng.choice(game.legal_actions(position)))
            position = game.position(moves=moves)
        if not position.outcome:
            positions.append(position)
    return positions


@pytest.mark.parametrize("config", CONFIGS)
def test_the_opponents_card_never_changes_a_leduc_result(config):
    searcher = Searcher(LEDUC, scrambled)
    for line, own in itertools.product(LINES, ("Jh", "Kh")):
        mover = LEDUC.position(moves=f"Jh Kh {line}").mover
        hidden = ["?", *(card for card in CARDS if card != own and card not in line)]
        hands = [f"{card} {own}" if mover else f"{own} {card}" for card in hidden]
        positions = [LEDUC.position(moves=f"{hand} {line}") for hand in hands]
        first, *others = map(whole, searcher.search(positions, config, [7] * len(positions)))
        assert others == [first] * len(others)


def test_the_fixed_hidden_search_does_see_it():
    positions = [LEDUC.position(moves=f"Qh {card} raise call Ks raise raise") for card in CARDS[:2]]
    positions.append(LEDUC.position(moves="Qh Kh raise call Ks raise raise"))
    results = Searcher(LEDUC, scrambled).search(positions, ISMCTSConfig(fixed_hidden=True), [0] * 3)
    assert [result.action for result in results] == ["call", "call", "fold"]
    assert results[0].q_values == pytest.approx([-7 / 13, 11 / 13])


def hidden_payoffs():
    def world(payoff):
        reply = Turn("reply", {"x": coin(payoff, 0.0), "y": -payoff}, mover=1, progress=payoff)
        return bandit(reply, payoff / 2, 0.1, progress=payoff)

    return Worlds(world(1.0), world(-0.5), world(0.25), chance=True)


def test_the_true_world_of_a_plug_in_never_changes_a_result():
    rules = hidden_payoffs()
    first, *others = (whole(search(rules, start=start)) for start in "012")
    assert others == [first, first]


def test_worlds_come_from_the_seed_and_from_no_other_generator():
    def after_seeding_the_others(other_seed, seed):
        random.seed(other_seed)
        np.random.seed(other_seed)  # noqa: NPY002
        return search(hidden_payoffs(), seed=seed).q_values.tolist()

    assert after_seeding_the_others(1, seed=5) == after_seeding_the_others(2, seed=5)
    assert after_seeding_the_others(1, seed=5) != after_seeding_the_others(1, seed=6)


@pytest.mark.parametrize("selection", ["visit", "gumbel_sequential_halving"])
def test_reusing_root_states_saves_deals_and_changes_nothing_else(selection):
    plain, reusing = hidden_payoffs(), hidden_payoffs()
    expected = search(plain, root_selection=selection)
    result = search(reusing, root_selection=selection, reuse_root_states=True)
    for_the_win_check = selection != "visit"
    assert (plain.log.deals, reusing.log.deals) == (64 + for_the_win_check, 8)
    assert essence(result) == essence(expected)
    assert result.diagnostics == expected.diagnostics._replace(worlds_dealt=8)


@pytest.mark.parametrize("name", ["leduc_poker", "connect_four", "shogi"])
def test_a_result_is_the_same_whatever_else_the_forest_does(name):
    game, rng = load_game(name), random.Random(0)
    positions = random_positions(game, 24, 12, rng)
    jobs = [Job(position, rng.choice(CONFIGS), seed) for seed, position in enumerate(positions)]
    runner, waiting, in_flight = running(jobs[0]), jobs[1:], []
    forest = runner.forest
    while waiting or runner.running:
        runner.admit([waiting.pop() for _ in range(min(len(waiting), rng.randrange(2)))])
        if wave := forest.gather(rng.randrange(1, 40)):
            in_flight.append(wave)
        if in_flight and rng.random() < 0.7:
            wave = in_flight.pop(rng.randrange(len(in_flight)))
            forest.deliver(wave, scrambled(wave.leaves))
        runner.cancel([rng.choice(jobs[::3])], LeafpoolError("cancelled"))
        runner.take_finished()

    finished = [job for job in jobs if not isinstance(job.result, LeafpoolError)]
    assert 16 <= len(finished) < 24
    for job in finished:
        (alone,) = Searcher(game, scrambled).search([job.position], job.config, [job.seed])
        assert whole(job.result) == whole(alone)
    assert forest.held_bytes == 0
    assert not forest._arena.buckets.any()
