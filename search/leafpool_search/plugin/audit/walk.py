"""Seeded random games."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from leafpool_search.core.game import CHANCE
from leafpool_search.plugin.audit.faults import FaultError
from leafpool_search.plugin.audit.probe import Look, Node, Probe
from leafpool_search.plugin.rules import Action, StepRefusedError

SEEDS = 1000  # The seeds of `determinize` are short, since findings show them.
CLOSE_PLIES = 12  # Costly checks take all of these first positions, and ever fewer of the rest.


class Visit(NamedTuple):
    """One position of a game, before its move is played."""

    node: Node
    turn: int | None  # None once the game is over
    action: Action | None  # None if the game goes no further from this state

    @property
    def is_decision(self) -> bool:
        return self.turn in (0, 1)


Played: TypeAlias = Sequence[tuple[Visit, Look]]  # a game's positions, from its start


def random_game(probe: Probe, rng: random.Random, max_moves: int) -> Iterator[Visit]:
    """Yield the positions of a game from the start, which may be a mere observation."""
    node = probe.initial_state()
    if probe.traits.hidden_information and (turn := probe.turn(node)) in (0, 1):
        try:
            with probe.scope():
                probe.play(trial := node.remake(), probe.actions(trial)[0])
        except (FaultError, StepRefusedError):
            yield Visit(node, turn, None)
            node = probe.determinize(node, rng.randrange(SEEDS))
    yield from walk(probe, node, rng, max_moves)


def walk(probe: Probe, node: Node, rng: random.Random, max_moves: int) -> Iterator[Visit]:
    """Yield the positions of random play from `node`. A step that is refused ends it."""
    for ply in range(max_moves + 1):
        turn = probe.turn(node)
        action = None if turn is None or ply == max_moves else _draw(probe, node, turn, rng)
        yield Visit(node, turn, action)
        if action is None:
            return
        try:
            node = probe.play(node, action)
        except StepRefusedError:
            return


def future(probe: Probe, node: Node, seed: int, max_moves: int) -> list[Look]:
    """Return the look of each position of a seeded playout. It shows what a state hides."""
    with probe.scope():
        return [probe.look(each.node) for each in walk(probe, node, random.Random(seed), max_moves)]


def is_sampled(visit: Visit, rng: random.Random) -> bool:
    """Draw whether a position gets the costly checks. A long game then costs little more."""
    return visit.turn is None or rng.random() * len(visit.node.moves) < CLOSE_PLIES


def _draw(probe: Probe, node: Node, turn: int, rng: random.Random) -> Action:
    actions = sorted(probe.actions(node), key=lambda action: str(action.name))
    weights = [outcome.probability for outcome in actions] if turn == CHANCE else None
    return rng.choices(actions, weights)[0]
