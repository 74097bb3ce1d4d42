"""CABT as a plug-in. A request's state is a mere observation, and its worlds are the engine's."""

import contextlib
import functools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from leafpool_search.compiled import Floats
from leafpool_search.errors import InvalidInputError
from leafpool_search.games.cabt import engine, options, tokens
from leafpool_search.games.cabt.belief import Belief
from leafpool_search.games.cabt.engine import MAX_OPTIONS, Engine, Handle, Hidden, Json
from leafpool_search.games.cabt.start import Start, read_start
from leafpool_search.plugin import Action, Key, Rules, WorkerLimits

PRIZES = 6
PLAYING = -1
PAYOFFS = {PLAYING: None, 0: 1.0, 1: -1.0, 2: 0.0}  # by the engine's `result`


@dataclass
class _Root:
    blob: bytes
    belief: Belief
    hidden: Hidden | None
    engine: Engine | None = None  # It starts when the first world is needed.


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
    search_bytes = 16 << 20  # for its engine's process

    def __init__(
        self, library_path: str, worker_seconds: float | str = WorkerLimits.seconds
    ) -> None:
        self.cards = engine.read_cards(engine.open_library(library_path))
        self.command = engine.engine_command(library_path)
        self._seconds = float(worker_seconds) / 2  # An engine must time out before its worker.

    def initial_state(self, start: str) -> State:
        given = read_start(start, self.cards)
        with _refusing("the observation"):
            return self._root(given)

    def determinize(self, state: State, rng: random.Random) -> State:
        assert state.root is not None
        return self._world(state, state.root.belief.sample(rng))

    def reveal(self, state: State) -> State:
        assert state.root is not None
        if state.root.hidden is None:
            raise InvalidInputError("start: the fixed-hidden search needs `hidden`")
        return self._world(state, state.root.hidden)

    def play(self, state: State, action: Action) -> State:
        if state.handle is None:
            raise InvalidInputError("moves: cabt takes none; send the observation that follows")
        return State(*state.handle.engine.step(state.handle, action.data))

    def release(self, state: State) -> None:
        if state.handle is not None:
            state.handle.engine.release(state.handle)
        elif state.root and state.root.engine:
            state.root.engine.retire()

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
        belief = Belief(start.observation, start.deck_lists, self.cards.basic_pokemon)
        state.root = _Root(blob.encode("ascii"), belief, start.hidden)
        self.diagram(state)
        self._check_cards(state, belief.sample(random.Random(0)))
        return state

    def _check_cards(self, state: State, sampled: Hidden) -> None:
        assert state.root is not None
        if not all(map(self.cards.ids.issuperset, sampled)):
            raise ValueError("a card in sight has an unknown id")
        if state.root.hidden is not None:
            for field, cards, like in zip(Hidden._fields, state.root.hidden, sampled, strict=True):
                if len(cards) != len(like):
                    raise InvalidInputError(f"start: {field} must have {len(like)} cards")

    def _world(self, state: State, hidden: Hidden) -> State:
        assert state.root is not None
        state.root.engine = state.root.engine or self._start_engine(state, state.root)
        return State(*state.root.engine.begin(hidden))

    def _start_engine(self, state: State, root: _Root) -> Engine:
        """Return a new engine that has given one world like the observation of `state`."""
        started = Engine(self.command, self._seconds, self.cards, root.blob)
        try:
            with _refusing("search_begin_input"):
                world = State(*started.begin(root.belief.sample(random.Random(0))))
                keys = [[action.key for action in each.actions] for each in (state, world)]
                if keys[0] != keys[1] or self.mover(world) != self.mover(state):
                    raise InvalidInputError("start: search_begin_input is not this observation's")
        except BaseException:
            started.end()
            raise
        self.release(world)
        return started


@contextlib.contextmanager
def _refusing(part: str) -> Iterator[None]:
    """Blame this part of the request for the errors that come of reading a malformed one."""
    try:
        yield
    except InvalidInputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidInputError(
            f"start: {part} is malformed: {type(error).__name__}: {error!s:.200}"
        ) from None
