"""A value is the mover's, so an input must tell the network which side it is on.

Two movers may share an input if it is drawn from the mover's side. The game must then go on in
the same way for both.
"""

import collections
import hashlib
import math
import random
from typing import TypeAlias

from leafpool_search.core.game import CHANCE
from leafpool_search.plugin.audit.faults import FaultError, spelled
from leafpool_search.plugin.audit.probe import Node, Probe
from leafpool_search.plugin.audit.walk import Played, Visit, walk

DETOURS, DETOUR_MOVES = 24, 6  # from one position of each game
COMPARISONS = 4  # for each game
PLAYOUTS, PLAYOUT_MOVES = 4, 200  # for each comparison

# For each mover and digest of an input: some moves, and how many of them lead to that input.
_Inputs: TypeAlias = dict[tuple[int, bytes], tuple[tuple[str, ...], int]]


class SharedInputs:
    """Remembers the inputs of all games so far, to find those that both players get."""

    def __init__(self) -> None:
        self._seen: _Inputs = {}

    def __call__(self, probe: Probe, played: Played, rng: random.Random) -> bool:
        real = [
            (v, look) for v, look in played if v.action and v.is_decision and not v.node.is_world
        ]
        if not real:
            return False
        moves = played[-1][0].node.moves
        found = {_key(v, look.encode): (moves, len(v.node.moves)) for v, look in real}
        self._seen |= found
        found |= _detours(probe, rng.choice(real)[0].node, rng)
        known = collections.ChainMap(found, self._seen)
        shared = [(mover, digest) for mover, digest in found if (1 - mover, digest) in known]
        for mover, digest in rng.sample(shared, min(len(shared), COMPARISONS)):
            node, other = (_replayed(probe, *known[each, digest]) for each in (mover, 1 - mover))
            if node and other and (difference := _difference(probe, node, other, rng)):
                problem = (
                    f"does not tell who moves: the other player gets the same input after "
                    f"{spelled(other.moves)}, where {difference}"
                )
                raise FaultError("encode", problem, node.moves)
        return True


def _key(visit: Visit, inputs: bytes) -> tuple[int, bytes]:
    return visit.turn or 0, hashlib.blake2b(inputs, digest_size=16).digest()


def _detours(probe: Probe, node: Node, rng: random.Random) -> _Inputs:
    """Return the inputs near a position. Short lines meet far more often than whole games do."""
    found = {}
    for _ in range(DETOURS):
        with probe.scope():
            for visit in walk(probe, node, rng, DETOUR_MOVES):
                if visit.is_decision:
                    moves = visit.node.moves
                    found[_key(visit, probe.answer("encode", visit.node))] = moves, len(moves)
    return found


def _replayed(probe: Probe, moves: tuple[str, ...], count: int) -> Node | None:
    node: Node | None = probe.initial_state()
    for move in moves[:count]:
        node = node and probe.follow(node, move)
    return node if node and probe.turn(node) in (0, 1) else None


def _difference(probe: Probe, node: Node, other: Node, rng: random.Random) -> str:
    if probe.look(node).logits.keys() != probe.look(other).logits.keys():
        return "other actions are legal"
    if not probe.traits.hidden_information:  # What is hidden would explain another result.
        for _ in range(PLAYOUTS):
            if difference := _play_both(probe, node, other, rng):
                return difference
    return ""


def _play_both(probe: Probe, node: Node, other: Node, rng: random.Random) -> str:
    """Give both states the same actions. If their games part, another rule may be the cause."""
    sign = -1 if probe.mover(node) else 1
    for visit in walk(probe, node, rng, PLAYOUT_MOVES):
        ours, theirs = probe.payoff(visit.node), probe.payoff(other)
        if ours is not None and theirs is not None and not math.isclose(ours, -theirs):
            moves = spelled(visit.node.moves[len(node.moves) :])
            there, here = -sign * theirs + 0, sign * ours + 0  # Adding zero hides a -0.
            return f"playing on with {moves} gives the mover {there:g}, not {here:g}"
        if visit.action is None or theirs is not None or visit.turn == CHANCE:
            break
        actions = {action.logit: action for action in probe.actions(other)}
        if probe.mover(other) == CHANCE or visit.action.logit not in actions:
            break
        other = probe.play(other, actions[visit.action.logit])
    return ""
