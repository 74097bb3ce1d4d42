"""Finds out, when a game is loaded, whether its games can be replayed from their moves."""

import pickle
import random
from typing import Any

import numpy as np

from leafpool_search.plugin.audit.determinism import (
    RandomAnswerError,
    RandomPlayError,
    check_replay,
)
from leafpool_search.plugin.audit.probe import OutOfTimeError, Probe
from leafpool_search.plugin.audit.registration import is_own_adapter
from leafpool_search.plugin.audit.walk import walk
from leafpool_search.plugin.checks import overrides
from leafpool_search.plugin.rules import Rules

GAMES, MAX_MOVES = 8, 40
SECONDS = 0.75  # No call is begun after this.


def is_replayable(rules: Rules[Any]) -> bool:
    """Return false for rules with `new_game`, or that show randomness of their own in a few games.

    A draw from a global generator shows it even if the outcome is nearly always the same.
    """
    if overrides(rules, "new_game"):
        return False
    if not rules.chance or is_own_adapter(rules):
        return True
    probe, rng, before = Probe(rules, seconds=SECONDS), random.Random(0), _global_generators()
    for _ in range(GAMES):
        try:
            with probe.scope():
                visits = walk(probe, probe.initial_state(), rng, MAX_MOVES)
                check_replay(probe, [(visit, probe.look(visit.node)) for visit in visits], rng)
        except (RandomAnswerError, RandomPlayError):
            return False
        except OutOfTimeError:
            break
        except (Exception, SystemExit):  # This is left to the request that meets it.
            continue
    return _global_generators() == before


def _global_generators() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
