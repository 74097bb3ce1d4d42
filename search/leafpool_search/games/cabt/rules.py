"""CABT as a plug-in. A request's state is a mere observation, and its worlds are the engine's."""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leafpool_search.compiled import Floats
from leafpool_search.errors import InvalidInputError
from leafpool_search.games.cabt import options, tokens
from leafpool_search.games.cabt.belief import Belief
from leafpool_search.games.cabt.engine import Engine, Handle, Hidden, Json, open_library
from leafpool_search.games.cabt.start import Start, read_start
from leafpool_search.plugin import Action, Key, Rules

PRIZES = 6
PLAYING = -1
PAYOFFS = {PLAYING: None, 0: 1.0, 1: -1.0, 2: 0.0}  # by the engine's `result`
MAX_OPTIONS = 512


class _Root(NamedTuple):
    blob: bytes
    belief: Belief
    hidden: Hidden | None


@dataclass
class State:
    handle: Handle | None  # set only for a world
    observation: Json
    root: _Root | None = None  # set only for a request's own state

    @functools.cached_property
    def tokens(self) -> Floats:
        return tokens.state_tokens(self.observation)

    @functools.cached_property
    def actions(self) -> list[Action]:
        return options.actions(self.observation)


class Cabt(Rules[State]):
    name = "cabt"
    input_shapes = tokens.SHAPES
    logit_count = options.MAX_ACTIONS
    hidden_information = chance = True

    def __init__(self, library_path: str) -> None:
        self._engine = Engine(open_library(library_path))

    def initial_state(self, start: str) -> State:
        given = read_start(start, self._engine)
        try:
            return self._root(given)
        except InvalidInputError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InvalidInputError(
                f"start: the observation is malformed: {type(error).__name__}: {error!s:.200}"
            ) from None

    def determinize(self, state: State, rng: random.Random) -> State:
        assert state.root is not None
        return State(*self._engine.begin(state.root.blob, state.root.belief.sample(rng)))

    def reveal(self, state: State) -> State:
        assert state.root is not None
        if state.root.hidden is None:
            raise InvalidInputError("start: the fixed-hidden search needs `hidden`")
        return State(*self._engine.begin(state.root.blob, state.root.hidden))

    def play(self, state: State, action: Action) -> State:
        if state.handle is None:
            raise InvalidInputError("moves: cabt takes none; send the observation that follows")
        return State(*self._engine.step(state.handle, action.data))

    def release(self, state: State) -> None:
        if state.handle is not None:
            self._engine.release(state.handle)

    def payoff(self, state: State) -> float | None:
        return PAYOFFS[state.observation["current"]["result"]]

    def mover(self, state: State) -> int:
        return int(state.observation["current"]["yourIndex"])

    def actions(self, state: State) -> Sequence[Action]:
        return state.actions

    def information_set(self, state: State) -> Key:
        return state.tokens.tobytes()

    def encode(self, state: State) -> Sequence[ArrayLike]:
        return tokens.padded(state.tokens, state.actions)

    def progress(self, state: State) -> float:
        first, second = state.observation["current"]["players"]
        return max(-1, min(1, (len(second["prize"]) - len(first["prize"])) / PRIZES))

    def diagram(self, state: State) -> str:
        if state.root is None:
            return "the game is over"
        current = state.observation["current"]
        lines = [f"turn {current['turn']}"]
        for number, player in enumerate(current["players"]):
            in_play = [
                str(card["id"]) if card else "?" for card in player["active"] + player["bench"]
            ]
            lines.append(
                f"{self.players[number]}: {len(player['prize'])} prizes, {player['handCount']} in "
                f"hand, {player['deckCount']} in deck; in play: {' '.join(in_play) or 'none'}"
            )
        return "\n".join(lines)

    def _root(self, start: Start) -> State:
        """Build a request's state, and use it as a search will, so that a bad one fails here."""
        state = State(None, start.observation)
        if self.payoff(state) is not None:
            return state
        select, blob = start.observation["select"], start.observation["search_begin_input"]
        if self.mover(state) not in (0, 1) or len(start.observation["current"]["players"]) != 2:
            raise ValueError("it needs two players, and yourIndex 0 or 1")
        if not (blob and len(select["option"]) <= MAX_OPTIONS and state.actions):
            raise ValueError(f"it needs search_begin_input, and 1 to {MAX_OPTIONS} options")
        if not all(np.isfinite(tensor).all() for tensor in self.encode(state)):
            raise ValueError("a number is not finite")
        belief = Belief(start.observation, start.deck_lists, self._engine.basic_pokemon)
        state.root = _Root(blob.encode("ascii"), belief, start.hidden)
        self.diagram(state)
        self._try_world(state, belief.sample(random.Random(0)))
        return state

    def _try_world(self, state: State, sampled: Hidden) -> None:
        assert state.root is not None
        if not all(map(self._engine.card_ids.issuperset, sampled)):
            raise ValueError("a card in sight has an unknown id")
        if state.root.hidden is not None:
            for field, cards, like in zip(Hidden._fields, state.root.hidden, sampled, strict=True):
                if len(cards) != len(like):
                    raise InvalidInputError(f"start: {field} must have {len(like)} cards")
        world = State(*self._engine.begin(state.root.blob, sampled))
        try:
            keys = [[action.key for action in each.actions] for each in (state, world)]
            if keys[0] != keys[1] or self.mover(world) != self.mover(state):
                raise InvalidInputError("start: search_begin_input is not this observation's")
        finally:
            self.release(world)
