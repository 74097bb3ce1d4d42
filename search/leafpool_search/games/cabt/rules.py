"""CABT as a plug-in. A request's state is a mere observation, and its worlds are the engine's."""

import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from numpy.typing import ArrayLike

from leafpool_search.errors import InvalidInputError
from leafpool_search.games.cabt import options, tokens
from leafpool_search.games.cabt.battle import Battle
from leafpool_search.games.cabt.engine import Engine, Handle, Hidden
from leafpool_search.games.cabt.hosts import Host, Hosts, LocalHost, ProcessHost, engine_command
from leafpool_search.games.cabt.library import Catalog, open_library
from leafpool_search.games.cabt.live import LiveBattle
from leafpool_search.games.cabt.observation import Json, Observation
from leafpool_search.games.cabt.progress import Progress, board_lead, prize_lead
from leafpool_search.games.cabt.start import (
    Knowledge,
    read_deck_list,
    read_json,
    read_knowledge,
    read_observation,
    read_progress,
    refusing,
)
from leafpool_search.plugin import Action, LiveGame, Rules, WorkerLimits

KEPT_VIEWS = 256  # A search keeps this many for worlds that look alike.
MAX_FORCED_STEPS = 16


class View:
    """An observation, and what is worked out from it. The states that look alike share one."""

    __slots__ = "actions", "is_forced", "observation", "payoff", "progress", "tokens"

    def __init__(self, observation: Observation) -> None:
        self.observation, self.payoff = observation, observation.payoff
        self.actions = () if self.payoff is not None else options.actions(observation)
        self.is_forced = bool(self.actions) and options.is_forced(self.actions)
        # These two are filled in when they are first needed.
        self.tokens = b""
        self.progress: float | None = None


@dataclass
class Root:
    """What all states of one request share."""

    fields: Json
    knowledge: Knowledge
    progress: Progress
    engine: Engine | None = None  # It starts when the first world is needed.

    def __post_init__(self) -> None:
        self.view = functools.lru_cache(KEPT_VIEWS)(View)


class State(NamedTuple):
    view: View
    root: Root | None = None  # A request's finished game has none.
    handle: Handle | None = None  # Only a world has one.


class Cabt(Rules[State]):
    """With `in_process` it starts no process, and a damaged position can crash the program."""

    name = "cabt"
    input_shapes = tokens.SHAPES
    logit_count = options.MAX_ACTIONS
    hidden_information = chance = True
    # The engine's own draws are not part of a state, so a world is as good as one dealt anew.
    default_settings = {"reuse_root_states": True, "gumbel_scale": 0.0}  # noqa: RUF012

    def __init__(
        self,
        library_path: str,
        worker_seconds: float | str = WorkerLimits.seconds,
        *,
        in_process: bool = False,
    ) -> None:
        self.library = open_library(library_path)
        self.cards = Catalog(self.library)
        self.command = engine_command(library_path)
        self.search_bytes = 0 if in_process else 16 << 20
        self._seconds = float(worker_seconds) / 2  # An engine must time out before its worker.
        self._in_process, self._hosts = in_process, Hosts(self._new_host)

    def initial_state(self, start: str) -> State:
        return self.root_state(read_json(start))

    def root_state(self, fields: Json) -> State:
        """Return the state of a `start`, used as a search will, so that a bad one fails here."""
        observation = read_observation(fields.get("observation"))
        with refusing("the observation"):
            view = View(observation)
            if view.payoff is not None:
                return State(view)
            if not (view.actions and fields["observation"]["search_begin_input"].encode("ascii")):
                raise ValueError("it needs search_begin_input, and an option")
            knowledge = read_knowledge(fields, self.cards)
            progress = read_progress(fields.get("progress"))
            state = State(view, Root(fields, knowledge, progress))
            self._check_cards(knowledge.belief.sample(random.Random(0)), knowledge.hidden)
        return state

    def new_game(self, start: str, rng: random.Random) -> LiveGame:
        fields = read_json(start)
        if not (isinstance(given := fields.pop("decks", None), list) and given):
            raise InvalidInputError("start: a new game of cabt needs decks, a list of deck lists")
        pool = [read_deck_list(d, f"decks[{i}]", self.cards) for i, d in enumerate(given)]
        read_progress(fields.get("progress"))
        return LiveBattle(self._new_battle(rng.choices(pool, k=2), rng), pool, fields)

    def determinize(self, state: State, rng: random.Random) -> State:
        assert state.root is not None
        return self.world(state, state.root.knowledge.belief.sample(rng))

    def reveal(self, state: State) -> State:
        assert state.root is not None
        if state.root.knowledge.hidden is None:
            raise InvalidInputError("start: the fixed-hidden search needs `hidden`")
        return self.world(state, state.root.knowledge.hidden)

    def world(self, state: State, hidden: Hidden) -> State:
        """Return the world of a request's `state` that has these hidden cards."""
        root = state.root
        assert root is not None
        if root.engine:
            handle, observation = root.engine.begin(hidden)
            return State(root.view(observation), root, handle)
        blob = root.fields["observation"]["search_begin_input"].encode("ascii")
        root.engine = Engine(self._hosts, min(self.cards.basic_pokemon), blob)
        try:
            with refusing("search_begin_input"):
                first = self.world(state, hidden)
                keys = [[action.key for action in each.view.actions] for each in (state, first)]
                if keys[0] != keys[1] or self.mover(first) != self.mover(state):
                    raise InvalidInputError("start: search_begin_input is not this observation's")
        except BaseException:
            root.engine.end()
            root.engine = None
            raise
        return first

    def play(self, state: State, action: Action) -> State:
        """Play `action`, and then the selections that leave no choice, such as of a prize."""
        _, root, handle = state
        if not (handle and root and (engine := root.engine)):
            raise InvalidInputError("moves: cabt takes none; send the observation that follows")
        handle, observation = engine.step(handle, action.data)
        for _ in range(MAX_FORCED_STEPS):
            if not (view := root.view(observation)).is_forced:
                return State(view, root, handle)
            try:
                handle, observation = engine.step(before := handle, view.actions[0].data)
            finally:
                engine.release(before)
        return State(root.view(observation), root, handle)

    def release(self, state: State) -> None:
        _, root, handle = state
        if root and root.engine and handle:
            root.engine.release(handle)
        elif root and root.engine:
            root.engine.retire()

    def payoff(self, state: State) -> float | None:
        return state.view.payoff

    def mover(self, state: State) -> int:
        return state.view.observation.current.your_index

    def actions(self, state: State) -> Sequence[Action]:
        return state.view.actions

    def information_set(self, state: State) -> bytes:
        view = state.view
        view.tokens = view.tokens or tokens.state_tokens(view.observation)
        return view.tokens

    def encode(self, state: State) -> Sequence[ArrayLike]:
        return tokens.padded(self.information_set(state), state.view.actions)

    def progress(self, state: State) -> float:
        if (progress := state.view.progress) is None:
            progress = state.view.progress = self._progress(state)
        return progress

    def notation(self, state: State) -> str:
        """Return the `start` with the observation taken into its `memory`."""
        if state.root is None or state.handle:
            return ""
        fields = state.root.fields | {"memory": state.root.knowledge.memory}
        return msgspec.json.encode(fields).decode()

    def diagram(self, state: State) -> str:
        if state.view.payoff is not None:
            return "the game is over"
        current = state.view.observation.current
        lines = [f"turn {current.turn}"]
        for name, player in zip(self.players, current.players, strict=True):
            in_play = [str(card.id) if card else "?" for card in player.active + player.bench]
            lines.append(
                f"{name}: {len(player.prize)} prizes, {player.hand_count} in hand, "
                f"{player.deck_count} in deck; in play: {' '.join(in_play) or 'none'}"
            )
        return "\n".join(lines)

    def _progress(self, state: State) -> float:
        view, root, handle = state
        observation = view.observation
        if root is None or root.progress is Progress.PRIZES:
            return prize_lead(observation)
        if root.progress is Progress.TURN and handle:
            assert root.engine is not None
            first = tuple(range(observation.select.max_count))
            observation = root.engine.play_out(handle, first, observation.current.turn) or observation
        return board_lead(observation, root.knowledge.growth)

    def _check_cards(self, sampled: Hidden, given: Hidden | None) -> None:
        if not all(map(self.cards.ids.issuperset, sampled)):
            raise ValueError("a card in sight has an unknown id")
        for field, cards, like in zip(Hidden._fields, given or sampled, sampled, strict=True):
            if len(cards) != len(like):
                raise InvalidInputError(f"start: {field} must have {len(like)} cards")

    def _new_host(self) -> Host:
        if self._in_process:
            return LocalHost(self.library)
        return ProcessHost(self.command, self._seconds)

    def _new_battle(self, decks: Sequence[Sequence[int]], rng: random.Random) -> Battle:
        return Battle(self.library, decks)
