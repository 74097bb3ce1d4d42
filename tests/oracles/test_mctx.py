"""Gumbel search against mctx, on Connect Four with pgx's rules and the same weights.

mctx runs in float64 here, as Leafpool's trees do, so that rounding decides no choice.
"""

import functools
import random

import numpy as np
import pytest

from leafpool_search import GumbelConfig, Searcher, from_network, load_game
from leafpool_search.core.halving import sweep_at
from leafpool_search.noise import gumbel_noise

pytestmark = pytest.mark.oracle
jax = pytest.importorskip("jax")
jnp = pytest.importorskip("jax.numpy")
mctx = pytest.importorskip("mctx")
seq_halving = pytest.importorskip("mctx._src.seq_halving")
pgx_rules = pytest.importorskip("pgx._src.games.connect_four")

GAME = load_game("connect_four")
RULES = pgx_rules.Game()
COLUMNS = 7
SEARCHES = 200

# Small whole numbers, so that both libraries get the same outputs, bit for bit.
_rng = np.random.default_rng(0)
HIDDEN = _rng.integers(-100, 101, (2 * 6 * 7, 32)).astype(np.float32)
OUTPUT = _rng.integers(-100, 101, (32, COLUMNS + 1)).astype(np.float32)


def network(planes):
    """One hidden layer, for NumPy's arrays and JAX's."""
    outputs = (planes.reshape(len(planes), -1) @ HIDDEN + 50).clip(0) @ OUTPUT
    return outputs[:, :COLUMNS] / 2**16, (outputs[:, COLUMNS] / 2**18).clip(-1, 1)


@functools.cache
def games():
    """Random games of every length, so that searches meet wins, full columns and draws."""
    rng, found = random.Random(0), []
    while len(found) < SEARCHES:
        moves = []
        for _ in range(len(found) % 42):
            legal = GAME.legal_actions(GAME.position(moves=moves))
            if quiet := [move for move in legal if not GAME.position(moves=[*moves, move]).outcome]:
                moves.append(rng.choice(quiet))
        found.append(moves)
    return found


@functools.cache
def pgx_states():
    step = jax.jit(lambda state, move: RULES.step(state, move - 1))
    states = [functools.reduce(step, map(int, moves), RULES.init()) for moves in games()]
    return jax.tree.map(lambda *leaves: np.array(leaves, np.int64), *states)


def evaluate(states):
    planes = jax.vmap(RULES.observe)(states, states.color).transpose(0, 3, 1, 2)
    logits, value = network(planes.astype(jnp.float64))
    return jnp.where(jax.vmap(RULES.legal_action_mask)(states), logits, -1e9), value


def play(_params, _key, actions, states):
    """A finished game pays its mover once, and a discount of zero hides all below it."""
    children = jax.vmap(RULES.step)(states, actions)
    logits, value = evaluate(children)
    over = jax.vmap(RULES.is_terminal)(children)
    reward = (children.winner >= 0).astype(jnp.float64)
    return mctx.RecurrentFnOutput(
        reward=reward, discount=jnp.where(over, 0.0, -1.0), prior_logits=logits, value=value
    ), children


def search_with_mctx(config, noise, monkeypatch):
    """The visits, actions and policies of `gumbel_muzero_policy`."""
    monkeypatch.setattr(jax.random, "gumbel", lambda *_, **__: noise)
    qtransform = functools.partial(
        mctx.qtransform_completed_by_mix_value,
        value_scale=config.c_scale,
        maxvisit_init=config.c_visit,
        rescale_values=config.rescale_values,
    )

    def search(states):
        logits, value = evaluate(states)
        output = mctx.gumbel_muzero_policy(
            None,
            jax.random.key(0),
            mctx.RootFnOutput(prior_logits=logits, value=value, embedding=states),
            play,
            config.simulations,
            invalid_actions=~jax.vmap(RULES.legal_action_mask)(states),
            max_depth=config.max_depth,
            qtransform=qtransform,
            max_num_considered_actions=config.max_considered,
            gumbel_scale=config.gumbel_scale,
        )
        return output.search_tree.summary().visit_counts, output.action, output.action_weights

    states = pgx_states()
    with jax.enable_x64():
        return jax.device_get(jax.jit(search)(states))


MCTX_DEFAULTS = {"rescale_values": True, "c_scale": 0.1}
SETTINGS = [
    {},
    {"gumbel_scale": 1.0},
    {"simulations": 3, "gumbel_scale": 1.0},
    {"simulations": 9, "max_considered": 1},
    {"simulations": 50, "max_considered": 3, "gumbel_scale": 0.5, "c_visit": 5.0, "c_scale": 0.3},
    {"simulations": 200, "gumbel_scale": 1.0},
    {"simulations": 64, "max_depth": 2, "leaf_batch": 1},
    {**MCTX_DEFAULTS},
    {**MCTX_DEFAULTS, "simulations": 17, "max_considered": 4, "gumbel_scale": 1.0},
    {**MCTX_DEFAULTS, "simulations": 100, "gumbel_scale": 1.0},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.slow
def test_search_agrees_with_mctx(settings, monkeypatch):
    config = GumbelConfig(**settings)
    positions = [GAME.position(moves=moves) for moves in games()]
    seeds = range(SEARCHES)
    noise = np.array([[gumbel_noise(np.uint64(s), a) for a in range(COLUMNS)] for s in seeds])

    results = Searcher(GAME, from_network(network)).search(positions, config, seeds)
    expected = search_with_mctx(config, noise, monkeypatch)

    for moves, result, visits, action, policy in zip(games(), results, *expected, strict=True):
        columns = [int(name) - 1 for name in result.actions]
        assert result.visits.tolist() == visits[columns].tolist(), moves
        assert result.action == str(action + 1), moves
        assert result.policy == pytest.approx(policy[columns], abs=1e-3), moves


@pytest.mark.parametrize("budget", [1, 2, 3, 7, 16, 31, 32, 33, 100, 200, 800])
def test_halving_schedule_is_mctx_table(budget):
    table = seq_halving.get_table_of_considered_visits(40, budget)
    for considered in range(1, len(table)):
        sweeps = tuple(sweep_at(budget, considered, i)[0] for i in range(budget))
        assert sweeps == table[considered], considered
