"""Nothing that a player is shown or given may depend on what that player cannot see."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

from leafpool_search.core.game import CHANCE
from leafpool_search.plugin.audit.faults import FaultError, spelled
from leafpool_search.plugin.audit.probe import Look, Node, Probe
from leafpool_search.plugin.audit.walk import SEEDS, Played, Visit, future

WORLDS = 4  # for each position
TRIES = 8  # to find another history that looks the same
PLAYOUT_MOVES = 100


def check_worlds(probe: Probe, visit: Visit, rng: random.Random) -> bool:
    """A world must look to its mover like the state that it was drawn for."""
    node = visit.node
    if not visit.is_decision or node.is_world:
        return False
    real = _view(probe.look(node))
    for _ in range(WORLDS):
        world = probe.determinize(node, rng.randrange(SEEDS))
        drawn = _view(probe.look(world))
        differing = [method for method in real if drawn[method] != real[method]]
        if differing in (["actions"], ["encode"], ["information_set"]):
            problem = (
                "gives another answer in a world from determinize: it shows what the mover "
                "cannot see, or else determinize changes what the mover can"
            )
            raise FaultError(differing[0], problem, world.moves)
        if differing:
            problem = f"gives a world that looks different to its mover, in {', '.join(differing)}"
            raise FaultError("determinize", problem, world.moves)
    return True


def check_draws(probe: Probe, played: Played, rng: random.Random) -> bool:
    """States that look the same to their mover must get the same world from the same seed."""
    plies = [n for n, (visit, _) in enumerate(played) if _is_real_decision(visit)]
    if not plies:
        return False
    history = played[: rng.choice(plies) + 1]
    node, seed = history[-1][0].node, rng.randrange(SEEDS)
    expected, compared = future(probe, probe.determinize(node, seed), seed, PLAYOUT_MOVES), False
    if future(probe, probe.determinize(node, seed), seed, PLAYOUT_MOVES) != expected:
        problem = "gives different worlds for the same seed: draw only from `rng`"
        raise FaultError("determinize", problem, node.moves)
    for other, world in _worlds_of_lookalikes(probe, history, seed, rng):
        compared = True
        if future(probe, world, seed, PLAYOUT_MOVES) != expected:
            problem = (
                "depends on what the mover cannot see, if only on its order: the same seed gives "
                f"another world after {spelled(other.moves)}, which looks the same"
            )
            raise FaultError("determinize", problem, node.moves)
    return compared


def _is_real_decision(visit: Visit) -> bool:
    return visit.is_decision and not visit.node.is_world


def _worlds_of_lookalikes(
    probe: Probe, history: Played, seed: int, rng: random.Random
) -> Iterator[tuple[Node, Node]]:
    for _ in range(TRIES):
        if other := _other_history(probe, history, rng):
            yield other, probe.determinize(other, seed)
            break
    visit, look = history[-1]
    other = probe.determinize(visit.node, rng.randrange(SEEDS))
    if _view(probe.look(other)) == _view(look):
        with contextlib.suppress(FaultError):  # No search asks this, so a game need not allow it.
            yield other, probe.determinize(other, seed)


def _other_history(probe: Probe, history: Played, rng: random.Random) -> Node | None:
    """Change one move that the last mover may not have seen, and play the others as they were.

    Return the last state, if that player has seen no difference at any of its turns.
    """
    mover = history[-1][0].turn
    unseen = CHANCE if probe.traits.chance else 1 - (mover or 0)
    plies = [ply for ply, (visit, _) in enumerate(history) if visit.turn == unseen]
    if not plies:
        return None
    ply = rng.choice(plies)
    before, real = history[ply][0].node, history[-1][0].node.moves
    others = [a for a in probe.actions(before) if a.name != real[ply] and a.probability > 0]
    if not others:
        return None
    node: Node | None = probe.play(before, rng.choice(others))
    for visit, look in history[ply + 1 :]:
        if node is None or probe.turn(node) != visit.turn:
            return None
        if visit.turn == mover and _view(probe.look(node)) != _view(look):
            return None
        if len(node.moves) < len(real):
            node = probe.follow(node, real[len(node.moves)])
    return node


def _view(look: Look) -> dict[str, Any]:
    """Return what the mover is shown. `progress` may see the whole world."""
    actions = {(action.key, action.logit) for action in look.actions}
    return look._asdict() | {"actions": actions, "progress": None}
