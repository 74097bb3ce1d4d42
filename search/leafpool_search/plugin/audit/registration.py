"""The quick check that every game of a user's passes when it is loaded."""

import random
import time
from typing import Any

from leafpool_search.compiled_game import CompiledRules
from leafpool_search.errors import GameError
from leafpool_search.plugin.audit import mutation
from leafpool_search.plugin.audit.compiled_rules import Uncompiled, as_rules
from leafpool_search.plugin.audit.faults import ChangedStateError, WrongReturnError
from leafpool_search.plugin.audit.probe import OutOfTimeError, Probe
from leafpool_search.plugin.audit.walk import is_sampled, random_game
from leafpool_search.plugin.rules import Rules

GAMES, MAX_MOVES = 3, 100
CPU_SECONDS = 0.15  # No position is begun after this, so a busy machine checks as much as any.
SECONDS = 0.75  # No call is begun after this.


def check_rules(rules: Rules[Any] | CompiledRules) -> None:
    """Raise `GameError` if a method changes its state, or a compiled function returns wrongly.

    These faults could spoil searches unnoticed. Any other is left to the request that meets it.
    """
    if isinstance(rules, Rules) and is_own_adapter(rules):
        return
    try:
        probe, rng = Probe(as_rules(rules), seconds=SECONDS), random.Random(0)
    except (TypeError, ValueError):  # Loading the game will name what is wrong in its declaration.
        return
    end = time.thread_time() + CPU_SECONDS
    for _ in range(GAMES):
        try:
            with probe.scope():
                _play(probe, rng, end)
        except (ChangedStateError, WrongReturnError) as fault:
            raise GameError(
                f"the game {probe.traits.name} is refused: {fault} ({fault.reproduction})"
            ) from None
        except OutOfTimeError:
            return
        except (Exception, SystemExit):  # The next game may get further.
            continue


def is_own_adapter(rules: Rules[Any]) -> bool:
    """Loading passes over Leafpool's own adapters, whose simulators must see only a search."""
    return type(rules).play.__module__.startswith("leafpool_search.")


def _play(probe: Probe, rng: random.Random, end: float) -> None:
    for visit in random_game(probe, rng, MAX_MOVES):
        if time.thread_time() > end:
            raise OutOfTimeError
        with probe.scope():
            if isinstance(probe.rules, Uncompiled):
                mutation.check_records(probe, visit, rng)
                continue
            mutation.check_play(probe, visit, rng)
            if is_sampled(visit, rng):
                mutation.check_other_methods(probe, visit, rng)
