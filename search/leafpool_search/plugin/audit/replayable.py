"""Finds out, when a game is loaded, whether its games can be replayed from their moves."""

import pickle
import random
from typing import Any

import numpy as np

from leafpool_search.plugin.audit.probe import Node, OutOfTimeError, Probe
from leafpool_search.plugin.audit.registration import is_own_adapter
from leafpool_search.plugin.audit.walk import walk
from leafpool_search.plugin.checks import overrides
from leafpool_search.plugin.rules import Rules

GAMES, MAX_MOVES = 8, 40
SECONDS = 0.75  # No call is begun after this.


def is_replayable(rules: Rules[Any]) -> bool:
    """Return false for rules with `new_game`, or whose steps show randomness in a few games.

    Randomness elsewhere, such as playouts in `progress`, leaves the positions as they are.
    """
    if overrides(rules, "new_game"):
        return False
    if not rules.chance or is_own_adapter(rules):
        return True
    probe, rng = Probe(rules, seconds=SECONDS), random.Random(0)
    for _ in range(GAMES):
        try:
            with probe.scope():
                if not _replays(probe, rng):
                    return False
        except OutOfTimeError:
            break
        except (Exception, SystemExit):  # This is left to the request that meets it.
            continue
    return True


def _replays(probe: Probe, rng: random.Random) -> bool:
    twin: Node | None = None
    for node, _, _ in walk(probe, probe.initial_state(), rng, MAX_MOVES):
        twin = probe.follow(twin, node.moves[-1]) if twin else probe.initial_state()
        if twin is None or _draws_globally(node):
            return False
        look = _look(probe, node)
        if look != _look(probe, twin) and look == _look(probe, node):  # `encode` may add noise.
            return False
    return True


def _look(probe: Probe, node: Node) -> tuple[object, ...]:
    if (turn := probe.turn(node)) is None:
        return (probe.payoff(node),)
    names = sorted(str(action.name) for action in probe.actions(node))
    return turn, names, turn in (0, 1) and probe.answer("encode", node)


def _draws_globally(node: Node) -> bool:
    """Whether the step to `node` draws from a global generator that it has not seeded itself.

    This shows randomness even if its outcome is nearly always the same.
    """
    states = []
    for _ in range(2):
        node.remake()
        states.append(pickle.dumps((random.getstate(), np.random.get_state())))  # noqa: NPY002
    return states[0] != states[1]
