"""Games with hidden information, drawn as trees, for tests that need to know every number."""

import collections
from dataclasses import dataclass, field

import numpy as np

from leafpool_search import CHANCE, Evaluations, ISMCTSConfig, Searcher
from leafpool_search.plugin import Action, PluginGame, Rules

LOGITS = 32


@dataclass
class Turn:
    """A decision, or a move of chance. The network sees all that is given here."""

    seen: str  # the information set
    moves: dict  # by name or `Action`: a `Turn`, the first player's payoff, or an exception
    mover: int = 0
    logits: tuple = ()  # in the order of `moves`
    value: float = 0.0
    auxiliary: float = 0.0
    progress: float | None = None


@dataclass(eq=False)
class Handle:
    node: Turn | float
    world: float | None  # tells the deals apart
    path: tuple = ()


@dataclass
class Log:
    plays: list = field(default_factory=list)  # (world, path)
    encoded: list = field(default_factory=list)
    deals: int = 0
    held: set = field(default_factory=set)
    misuses: int = 0  # of a released state


class Worlds(Rules):
    """`start` is the number of the true world, and a deal is any of them."""

    name = "worlds"
    input_shapes = ((LOGITS,), (2,))
    logit_count = LOGITS

    def __init__(self, *worlds, hidden=True, chance=False):
        self.worlds, self.hidden_information, self.chance = worlds, hidden, chance
        self.log = Log()

    def initial_state(self, start):
        return self._hold(self.worlds[int(start or 0)], None)

    def determinize(self, state, rng):
        self.log.deals += 1
        return self._hold(rng.choice(self.worlds), rng.random())

    def payoff(self, state):
        return None if isinstance(state.node, Turn) else state.node

    def mover(self, state):
        return state.node.mover

    def actions(self, state):
        return [
            (move if isinstance(move, Action) else Action(move))._replace(logit=logit, data=child)
            for logit, (move, child) in enumerate(state.node.moves.items())
        ]

    def play(self, state, action):
        self.log.misuses += state not in self.log.held
        if isinstance(action.data, Exception):
            raise action.data
        self.log.plays.append((state.world, (*state.path, action.name)))
        return self._hold(action.data, state.world, (*state.path, action.name))

    def encode(self, state):
        turn = state.node
        self.log.misuses += state not in self.log.held
        self.log.encoded.append(turn.seen)
        return np.pad(turn.logits, (0, LOGITS - len(turn.logits))), (turn.value, turn.auxiliary)

    def information_set(self, state):
        return state.node.seen

    def progress(self, state):
        return state.node.progress

    def release(self, state):
        self.log.misuses += state not in self.log.held
        self.log.held.discard(state)

    def taken_after(self, *path):
        """How often each action was played after `path`."""
        return collections.Counter(p[-1] for _, p in self.log.plays if p[:-1] == path)

    def _hold(self, *fields):
        self.log.held.add(state := Handle(*fields))
        return state


def read_off(leaves):
    """The network that says what each `Turn` tells it to."""
    logits, heads = leaves.layout.unpack(leaves.inputs)
    legal = logits[leaves.action_rows(), leaves.actions]
    return Evaluations(legal, heads[:, 0].copy(), heads[:, 1].copy())


def bandit(*payoffs, **turn):
    """One decision among the actions a, b, c and so on."""
    return Turn("root", dict(zip("abcdefghijklmnopqrstuvwxyz", payoffs, strict=False)), **turn)


def coin(heads, tails, probability=0.5):
    moves = {
        Action("heads", probability=probability): heads,
        Action("tails", probability=1 - probability): tails,
    }
    return Turn("coin", moves, mover=CHANCE)


def search(rules, worlds=8, each=8, seed=0, start="", **settings):
    game = PluginGame(rules, check=False)
    config = ISMCTSConfig(determinizations=worlds, simulations_per_determinization=each, **settings)
    (result,) = Searcher(game, read_off).search([game.position(start)], config, [seed])
    assert not rules.log.held
    assert not rules.log.misuses
    assert result.stats.simulations == sum(result.diagnostics.stops) == worlds * each
    return result
