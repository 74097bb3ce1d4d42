"""mctx's Gumbel search on pgx's games.

It gets every advantage: pgx's bare rules in place of its environment, no inputs encoded, one
compiled call for all searches, and all of the machine's cores.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import numpy as np
from pgx import othello
from pgx._src.games import connect_four, go
from pgx._src.games import hex as hex_game

from benchmarks.measure import Tasks
from benchmarks.positions import Moves
from leafpool_search import Game, GumbelConfig


class _Othello:
    """pgx has no bare rules for Othello, so this gives its functions their interface."""

    def init(self) -> Any:
        state = othello._init(jax.random.key(0))
        return state.replace(current_player=jnp.int32(0), observation=None)

    def step(self, state: Any, action: Any) -> Any:
        return othello._step(state, action)

    def legal_action_mask(self, state: Any) -> Any:
        return state.legal_action_mask

    def is_terminal(self, state: Any) -> Any:
        return state.terminated

    def rewards(self, state: Any) -> Any:
        return state.rewards


RULES = {
    "connect_four": connect_four.Game(),
    "othello": _Othello(),
    "hex": hex_game.Game(),
    "go_9x9": go.Game(size=9),
    "go_19x19": go.Game(size=19),
}
ILLEGAL_LOGIT = -1e9
# Searches in lockstep wait for the deepest of them, so a smaller group is sometimes faster.
GROUP_SIZES = (1, 8, 64, 256)


def contenders(
    game: Game, batches: list[list[Moves]], config: GumbelConfig, sizes: Sequence[int] = GROUP_SIZES
) -> dict[str, Tasks]:
    """The same searches, once for each size of group that divides a batch."""
    roots = [_roots(game, batch) for batch in batches]
    return {
        f"mctx + pgx, {size} at a time": _tasks(RULES[game.name], roots, config, size)
        for size in sizes
        if len(batches[0]) % size == 0
    }


def _tasks(rules: Any, roots: list[Any], config: GumbelConfig, size: int) -> Tasks:
    @jax.jit
    def search_in_groups(states: Any) -> Any:
        groups = jax.tree.map(lambda array: array.reshape(-1, size, *array.shape[1:]), states)
        return jax.lax.map(functools.partial(_search, rules, config), groups)

    def task(states: Any) -> int:
        visits, _, _ = jax.block_until_ready(search_in_groups(states))
        return int(np.asarray(visits).sum())

    return [functools.partial(task, states) for states in roots]


def _search(rules: Any, config: GumbelConfig, states: Any) -> tuple[Any, Any, Any]:
    logits, value = _uniform(rules, states)
    output = mctx.gumbel_muzero_policy(
        None,
        jax.random.key(0),
        mctx.RootFnOutput(prior_logits=logits, value=value, embedding=states),
        functools.partial(_play, rules),
        config.simulations,
        invalid_actions=logits == ILLEGAL_LOGIT,
        qtransform=functools.partial(
            mctx.qtransform_completed_by_mix_value,
            value_scale=config.c_scale,
            maxvisit_init=config.c_visit,
            rescale_values=config.rescale_values,
        ),
        max_num_considered_actions=config.max_considered,
        gumbel_scale=config.gumbel_scale,
    )
    return output.search_tree.summary().visit_counts, output.action, output.action_weights


def _uniform(rules: Any, states: Any) -> tuple[Any, Any]:
    legal = jax.vmap(rules.legal_action_mask)(states)
    return jnp.where(legal, 0.0, ILLEGAL_LOGIT), jnp.zeros(len(legal))


def _play(rules: Any, _params: None, _key: Any, actions: Any, states: Any) -> tuple[Any, Any]:
    children = jax.vmap(rules.step)(states, actions)
    logits, value = _uniform(rules, children)
    movers = states.current_player if isinstance(rules, _Othello) else states.color
    reward = jax.vmap(lambda child, mover: rules.rewards(child)[mover])(children, movers)
    discount = jnp.where(jax.vmap(rules.is_terminal)(children), 0.0, -1.0)
    output = mctx.RecurrentFnOutput(
        reward=reward, discount=discount, prior_logits=logits, value=value
    )
    return output, children


@functools.cache
def _stepper(rules: Any) -> Any:
    return jax.jit(rules.step)


def _roots(game: Game, batch: list[Moves]) -> Any:
    rules, ids = RULES[game.name], {name: i for i, name in enumerate(game.rules.actions)}
    step, start = _stepper(rules), rules.init()
    states = [functools.reduce(step, [ids[move] for move in moves], start) for moves in batch]
    return jax.tree.map(lambda *arrays: jnp.asarray(np.stack(arrays)), *states)
