"""CABT as a plug-in. A request's state is a mere observation, and its worlds are the engine's."""

import random
from collections.abc import Sequence

import msgspec
from numpy.typing import ArrayLike

from leafpool_search.errors import InvalidInputError
from leafpool_search.games.cabt import options, tokens
from leafpool_search.games.cabt.battle import Battle
from leafpool_search.games.cabt.engine import Hidden
from leafpool_search.games.cabt.hosts import Host, Hosts, LocalHost, ProcessHost, engine_command
from leafpool_search.games.cabt.library import Catalog, open_library
from leafpool_search.games.cabt.live import LiveBattle
from leafpool_search.games.cabt.observation import Json
from leafpool_search.games.cabt.start import (
    MAX_GUESSES,
    read_deck_list,
    read_json,
    read_knowledge,
    read_observation,
    read_progress,
    refusing,
)
from leafpool_search.games.cabt.worlds import State, View, Worlds
from leafpool_search.plugin import Action, LiveGame, Rules, WorkerLimits

KEPT_DECKS = 4096


class Cabt(Rules[State]):
    """The rules of CABT, which run on the engine library at `library_path`.

    With `in_process` a search starts no process, and a damaged position can crash the program.
    """

    name = "cabt"
    input_shapes = tokens.SHAPES
    logit_count = options.MAX_ACTIONS
    hidden_information = chance = True
    # The engine's own draws are not part of a state, so a world is as good as one dealt anew.
    # Gumbel noise would drown the small differences between most moves. Self-play adds its own.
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
        self._legal_decks: set[tuple[int, ...]] = set()

    def initial_state(self, start: str) -> State:
        return self.root_state(read_json(start))

    def root_state(self, fields: Json) -> State:
        """Return the state of a `start`, used as a search will, so that a bad one fails here."""
        observation = read_observation(fields.get("observation"))
        with refusing("the observation"):
            view = View(observation)
            if view.payoff is not None:
                return State(view, None)
            if not (view.actions and fields["observation"]["search_begin_input"]):
                raise ValueError("it needs search_begin_input, and an option")
            knowledge = read_knowledge(fields, self.cards)
            self._check_cards(knowledge.belief.sample(random.Random(0)), knowledge.hidden)
            progress, filler = read_progress(fields.get("progress")), min(self.cards.basic_pokemon)
            return State(view, Worlds(fields, knowledge, progress, self._hosts, filler))

    def new_game(self, start: str, rng: random.Random) -> LiveGame:
        fields = read_json(start)
        if not (isinstance(given := fields.pop("decks", None), list) and given):
            raise InvalidInputError("start: a new game of cabt needs decks, a list of deck lists")
        if len(given) > MAX_GUESSES:
            raise InvalidInputError(f"start: decks is over the limit of {MAX_GUESSES} lists")
        pool = [read_deck_list(d, f"decks[{i}]", self.cards) for i, d in enumerate(given)]
        for number, deck in enumerate(pool):
            self._require_legal(deck, f"decks[{number}]")
        read_progress(fields.get("progress"))
        return LiveBattle(self._new_battle(rng.choices(pool, k=2), rng), pool, fields)

    def determinize(self, state: State, rng: random.Random) -> State:
        worlds = _worlds(state)
        return worlds.begin(state, worlds.knowledge.belief.sample(rng))

    def reveal(self, state: State) -> State:
        if (hidden := _worlds(state).knowledge.hidden) is None:
            raise InvalidInputError("start: the fixed-hidden search needs `hidden`")
        return _worlds(state).begin(state, hidden)

    def prepare(self, moves: Sequence[tuple[State, Action]]) -> None:
        _worlds(moves[0][0]).prepare(moves)

    def play(self, state: State, action: Action) -> State:
        if state.handle is None:
            raise InvalidInputError("moves: cabt takes none; send the observation that follows")
        return _worlds(state).play(state, action)

    def release(self, state: State) -> None:
        if state.worlds:
            state.worlds.release(state)

    def payoff(self, state: State) -> float | None:
        return state.view.payoff

    def mover(self, state: State) -> int:
        return state.view.observation.current.your_index

    def actions(self, state: State) -> Sequence[Action]:
        return state.view.actions

    def information_set(self, state: State) -> bytes:
        return state.view.tokens

    def encode(self, state: State) -> Sequence[ArrayLike]:
        return tokens.padded(state.view.tokens, state.view.actions)

    def progress(self, state: State) -> float | None:
        if state.view.progress is None:
            _worlds(state).judge([state])
        return state.view.progress

    def notation(self, state: State) -> str:
        """Return the `start` with the logs and all else that is seen taken into its `memory`."""
        if state.worlds is None or state.handle:
            return ""
        fields: Json = state.worlds.fields | {"memory": state.worlds.knowledge.memory}
        fields["observation"] = fields["observation"] | {"logs": []}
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

    def _require_legal(self, deck: list[int], field: str) -> None:
        """Try a deck in a battle, since only the engine knows all the rules for one."""
        if tuple(deck) not in self._legal_decks:
            try:
                self._new_battle([deck, deck], random.Random(0)).close()
            except InvalidInputError:
                raise InvalidInputError(
                    f"start: {field}: the engine refuses this deck, as it does one with more than "
                    "four of a card or two ACE SPEC cards"
                ) from None
            if len(self._legal_decks) < KEPT_DECKS:
                self._legal_decks.add(tuple(deck))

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


def _worlds(state: State) -> Worlds:
    assert state.worlds is not None  # Only a request's finished game has none.
    return state.worlds
