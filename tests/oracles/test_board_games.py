"""Othello, Hex and Go beside pgx and OpenSpiel, state by state, over random games.

LEAFPOOL_TEST_CASES sets the number of games of each. Go on 19 x 19 plays a quarter as many.
"""

import collections
import functools
import os

import numpy as np
import pytest

from leafpool_search import load_game
from leafpool_search.compiled_game import CompiledGame

pytestmark = [pytest.mark.oracle, pytest.mark.slow]
jax = pytest.importorskip("jax")
pgx = pytest.importorskip("pgx")
pyspiel = pytest.importorskip("pyspiel")

CASES = int(os.environ.get("LEAFPOOL_TEST_CASES", "48"))
LONGEST_GAMES = {"othello": 128, "hex": 122, "go_9x9": 162, "go_19x19": 722}
OPEN_SPIEL = {
    "othello": "othello",
    "hex": "hex(swap=true,plain_obs_tensor=true)",
    "go_9x9": "go(board_size=9)",
    "go_19x19": "go(board_size=19)",
}
# The last action is a pass or a swap. Games take turns to shun it, ignore it and favour it.
LAST_LOGITS = (-3.0, 0.0, 3.0)


@functools.cache
def pgx_player(name):
    env = pgx.make(name)

    def play(seed, last_logit):
        def step(state, key):
            logits = jax.numpy.where(state.legal_action_mask, 0.0, -1e9).at[-1].add(last_logit)
            action = jax.random.categorical(key, logits)
            after = env.step(state, action)
            seen = state.observation, state.legal_action_mask, state.current_player != first
            return after, (*seen, action, after.rewards[first], state.terminated)

        keys = jax.random.split(jax.random.key(seed), LONGEST_GAMES[name] + 1)
        start = env.init(keys[0])
        first = start.current_player
        return jax.lax.scan(step, start, keys[1:])[1]

    return jax.jit(play)


def pgx_game(name, seed):
    """The inputs, legal masks, movers and actions of a random game, and Black's reward."""
    *columns, rewards, ended = jax.device_get(pgx_player(name)(seed, LAST_LOGITS[seed % 3]))
    return *(column[~ended] for column in columns), rewards.sum()


def check_against_pgx(game, inputs, masks, movers, actions, reward):
    """Return the moves, and the position that ends them."""
    moves = [game.rules.actions[action] for action in actions]
    *positions, last = [game.position(moves=moves[:count]) for count in range(len(moves) + 1)]
    assert [(each.mover, each.outcome) for each in positions] == [(m, None) for m in movers], moves
    leaves = game.leaves(positions)
    legal = np.zeros_like(masks)
    legal[leaves.action_rows(), leaves.actions] = True
    assert np.array_equal(legal, masks), moves
    assert np.array_equal(game.layout.unpack(leaves.inputs)[0], inputs), moves
    assert game.payoff(last) == reward, moves
    return moves, last


def check_against_open_spiel(game, inputs, masks, movers, moves, last):
    """The states are those that Leafpool and pgx have just agreed on. Moves go by their names."""
    spiel = pyspiel.load_game(OPEN_SPIEL[game.name])
    state, is_go = spiel.new_initial_state(), game.name.startswith("go")
    names = [state.action_to_string(0, action) for action in range(masks.shape[1])]
    ids = {name.split()[-1].lower(): action for action, name in enumerate(names)}
    their_ids = np.array([ids[name.lower()] for name in game.rules.actions])
    # OpenSpiel's Othello ends without the two passes.
    if game.name == "othello" and last.outcome.rule == "two_passes":
        moves = moves[:-2]
    for planes, mask, mover, move in zip(inputs, masks, movers.tolist(), moves, strict=False):
        assert state.current_player() == mover, moves
        assert state.legal_actions() == sorted(their_ids[mask].tolist()), moves
        tensor = np.reshape(state.observation_tensor(), (-1, len(their_ids) - 1))[:, their_ids[:-1]]
        own, other = (1, 2) if game.name == "othello" else (mover, 1 - mover)
        assert np.array_equal(tensor[[own, other]].T, planes[..., :2].reshape(-1, 2)), moves
        state.apply_action(ids[move.lower()])
    assert state.is_terminal(), moves
    # It calls a repetition in Go a draw.
    is_draw = is_go and last.outcome.rule == "superko"
    assert state.returns()[0] == (0 if is_draw else game.payoff(last)), moves


@pytest.mark.parametrize("name", OPEN_SPIEL)
def test_random_games_agree_with_pgx_and_open_spiel(name):
    game, endings, states = load_game(name), collections.Counter(), 0
    for seed in range(CASES // 4 if name == "go_19x19" else CASES):
        inputs, masks, movers, actions, reward = pgx_game(name, seed)
        moves, last = check_against_pgx(game, inputs, masks, movers, actions, reward)
        check_against_open_spiel(game, inputs, masks, movers, moves, last)
        endings[last.outcome] += 1
        states += len(moves)
    print(f"{name}: {endings.total()} games, {states} states, {dict(endings)}")
    assert {winner for winner, _ in endings} >= {0, 1}


@pytest.mark.parametrize("name", ["othello", "hex", "go_9x9"])
def test_the_functions_end_a_game_as_pgx_does_uncompiled(name):
    game = CompiledGame(load_game(name).rules, compiled=False)
    inputs, masks, _, actions, reward = pgx_game(name, 1)
    moves = [game.rules.actions[action] for action in actions]
    leaves = game.leaves([game.position(moves=moves[:-1])])
    assert np.array_equal(leaves.actions, np.flatnonzero(masks[-1]))
    assert np.array_equal(game.layout.unpack(leaves.inputs)[0], inputs[-1:])
    assert game.payoff(game.position(moves=moves)) == reward
