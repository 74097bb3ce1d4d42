"""CABT as the `search_api` of `ismcts_policy`."""

import itertools
import random
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from leafpool_search.games.cabt.engine import Hidden
from leafpool_search.games.cabt.memory import cards_in_sight
from leafpool_search.games.cabt.observation import DECK_SIZE, Json
from leafpool_search.games.cabt.rules import Cabt
from leafpool_search.games.cabt.start import read_observation, refusing
from leafpool_search.games.cabt.worlds import State, View
from leafpool_search.ismcts import Description
from leafpool_search.plugin import Action


class CabtSearchApi:
    """It runs the engine in this process, so give it only observations that an engine made.

    A decision's observation is Kaggle's, and its beliefs are the other fields of a `start`.
    `engine` is the library's path, or rules that have loaded it.
    """

    input_shapes, logit_count = Cabt.input_shapes, Cabt.logit_count
    default_settings = Cabt.default_settings

    def __init__(self, engine: str | Cabt) -> None:
        self._rules = engine if isinstance(engine, Cabt) else Cabt(str(engine), in_process=True)
        self._root: State | None = None
        self._states, self._ids = dict[int, State](), itertools.count()

    def describe(self, observation: Json | State) -> Description:
        rules, state = self._rules, _as_state(observation)
        view, mover = state.view, rules.mover(state)
        if view.payoff is not None:
            return Description(mover, (), b"", view.payoff)
        progress = rules.progress(state) if state.handle else None
        return Description(mover, view.actions, view.tokens, None, progress)

    def encode(self, observation: Json | State) -> Sequence[ArrayLike]:
        return self._rules.encode(_as_state(observation))

    def sample_hidden_state(
        self, observation: Json, rng: random.Random, /, **beliefs: Any
    ) -> Hidden:
        self._root = self._root or self._rules.root_state({"observation": observation, **beliefs})
        assert self._root.worlds is not None
        return self._root.worlds.knowledge.belief.sample(rng)

    def search_begin(self, observation: Json, hidden: Hidden | Json) -> tuple[int, State]:
        """`hidden` may also be a mapping, as in a `start`."""
        self._root = root = self._root or self._revealed_root(observation, hidden)
        assert root.worlds is not None
        return self._hold(root.worlds.begin(root, root.worlds.knowledge.hidden or Hidden(*hidden)))

    def search_step(self, search_id: int, action: Action) -> tuple[int, State]:
        return self._hold(self._rules.play(self._states[search_id], action))

    def search_release(self, search_id: int) -> None:
        self._rules.release(self._states.pop(search_id))

    def search_end(self) -> None:
        if self._root and self._root.worlds:
            self._root.worlds.engine.end()
        self._root = None
        self._states.clear()

    def _hold(self, state: State) -> tuple[int, State]:
        self._states[number := next(self._ids)] = state
        return number, state

    def _revealed_root(self, observation: Json, hidden: Hidden | Json) -> State:
        """Return the root of a fixed-hidden search, whose deck lists are the cards of its world."""
        piles = dict(hidden) if isinstance(hidden, Mapping) else hidden._asdict()
        fields: Json = {"observation": observation, "hidden": piles}
        with refusing("hidden"):
            you, in_sight = observation["current"]["yourIndex"], cards_in_sight(observation)
            for field, seat, side in (
                ("your_full_deck", you, "your"),
                ("opponent_prior_deck", 1 - you, "opponent"),
            ):
                cards = [*in_sight[seat].values()]
                cards += [card for name in piles if name.startswith(side) for card in piles[name]]
                filler = [min(self._rules.cards.basic_pokemon)] * DECK_SIZE  # One may be face down.
                fields[field] = (cards + filler)[:DECK_SIZE]
        return self._rules.root_state(fields)


def _as_state(observation: Json | State) -> State:
    if isinstance(observation, State):
        return observation
    return State(View(read_observation(observation)), None)
