"""The same state must get the same answers, and the same moves must reach the same state."""

import functools
import itertools
import random

from leafpool_search.plugin.audit.faults import ChangedStateError, FaultError
from leafpool_search.plugin.audit.mutation import Call, alters
from leafpool_search.plugin.audit.probe import Look, Node, Probe
from leafpool_search.plugin.audit.walk import Played, Visit
from leafpool_search.plugin.checks import overrides


class RandomAnswerError(FaultError):
    """A method's answers vary, so no two states can be compared."""


class RandomPlayError(FaultError):
    """`play` has randomness of its own. That is allowed in a game with chance."""

    def __init__(self, moves: tuple[str, ...]) -> None:
        problem = "gives different states for the same moves, though `chance` is not set"
        super().__init__("play", problem, moves)


def check_answers(probe: Probe, visit: Visit, rng: random.Random) -> bool:
    node = visit.node
    calls: dict[str, Call] = {
        method: functools.partial(probe.answer, method) for method in probe.queries(visit.turn)
    }
    if visit.turn is not None:  # Their order matters too, since a seed's draws follow it.
        calls["actions"] = lambda node: [each[:3] for each in probe.actions(node)]
    for method, call in calls.items():
        if call(node) != call(node):
            raise RandomAnswerError(method, "gives different answers for one state", node.moves)
    return True


def check_history(probe: Probe, played: Played, rng: random.Random) -> bool:
    """What `previous_decision` gives must be the decision that was played before."""
    decisions = [(visit.node, look) for visit, look in played if visit.is_decision]
    compared = False
    for (before, look), (node, _) in itertools.pairwise(decisions):
        if node.is_world or not (decision := probe.previous_decision(node)):
            continue
        earlier, taken = decision
        if probe.look(earlier) != look or look.logits.get(taken) != node.moves[len(before.moves)]:
            problem = "does not give the decision before this one, and the action taken there"
            raise FaultError("previous_decision", problem, node.moves)
        compared = True
    return compared


def check_replay(probe: Probe, played: Played, rng: random.Random) -> bool:
    """Play the game again, which shows what the rules remember outside of their states."""
    node: Node | None = None
    for visit, look in played:
        if node is None or visit.node.is_world != node.is_world:
            node = visit.node.remake()
        else:
            node = probe.follow(node, visit.node.moves[-1])
        if node is None or probe.look(node) != look:
            if visit.node.moves:
                raise RandomPlayError(visit.node.moves)
            problem = "gives different states for the same start: let chance move instead"
            raise RandomAnswerError("initial_state", problem, ())
    return True


def check_play(probe: Probe, visit: Visit, rng: random.Random) -> bool:
    if (action := visit.action) is None:
        return False

    def play(node: Node) -> Look:
        return probe.look(probe.play(node, action))

    node = visit.node
    if play(node) != play(node):
        moves = (*node.moves, action.name)
        # A cache is full by now. A simulator behind handles grows with every step.
        if not overrides(probe.rules, "release") and alters(node, play):
            raise ChangedStateError("play", "the last move has another result each time", moves)
        raise RandomPlayError(moves)
    return True
