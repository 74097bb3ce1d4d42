"""What the rules say of one position. `Probe` has already checked ranges and logits."""

import random
from typing import Any

import numpy as np

from leafpool_search.plugin.audit.faults import FaultError
from leafpool_search.plugin.audit.probe import Node, Probe
from leafpool_search.plugin.audit.walk import Visit


def check_values(probe: Probe, visit: Visit, rng: random.Random) -> bool:
    """Check the ranges of `payoff`, `mover` and `progress`, and that the texts can be made."""
    optional = ("ending",) if visit.turn is None else ("progress",) if visit.is_decision else ()
    for method in ("notation", "diagram", *optional):
        probe.answer(method, visit.node)
    return True


def check_actions(probe: Probe, visit: Visit, rng: random.Random) -> bool:
    if visit.turn is None:
        return False
    node, names = visit.node, set()
    for action in probe.actions(node):
        name = action.name
        # A request's moves are stripped, and then compared with the names as they are.
        if not isinstance(name, str) or name != name.strip():
            problem = f"gave the name {name!r}, which is not text with no space around it"
            raise FaultError("actions", problem, node.moves)
        if name in names:
            raise FaultError("actions", f"gave two actions the same name, {name!r}", node.moves)
        names.add(name)
        _require_key("actions", action.key, node)
    return True


def check_inputs(probe: Probe, visit: Visit, rng: random.Random) -> bool:
    if not visit.is_decision:
        return False
    node = visit.node
    arrays, wanted = probe.inputs(node), list(probe.traits.input_shapes)
    if (shapes := [array.shape for array in arrays]) != wanted:
        raise FaultError("encode", f"gave the shapes {shapes}, not {wanted}", node.moves)
    if not all(np.isfinite(array).all() for array in arrays):
        raise FaultError("encode", "gave a number that is not finite", node.moves)
    if probe.overrides("information_set"):
        key = probe.call("information_set", node, lambda rules, state: rules.information_set(state))
        _require_key("information_set", key, node)
    return True


def _require_key(method: str, key: Any, node: Node) -> None:
    """Keys are compared by `repr`, which varies among equal sets, and shortens an array."""
    if isinstance(key, tuple | list):
        for part in key:
            _require_key(method, part, node)
    elif isinstance(key, set | frozenset | dict | np.ndarray) or repr(key) == object.__repr__(key):
        problem = f"gave a key that holds the type {type(key).__name__}: use numbers, text, tuples"
        raise FaultError(method, problem, node.moves)
