"""An outside simulator that keeps its states behind ids, as a plug-in for one decision."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import ArrayLike

from leafpool_search.errors import InvalidInputError
from leafpool_search.plugin import Action, Key, Rules


class Description(NamedTuple):
    """What a search needs to know of an observation, as the same methods of `Rules` give it."""

    mover: int
    actions: Sequence[Action]
    information_set: Key
    payoff: float | None = None
    progress: float | None = None


class SearchApi(Protocol):
    """A simulator. It resolves chance by itself, and an observation is that of the mover.

    It may also have `default_settings`, as `Rules` do.
    """

    input_shapes: Sequence[tuple[int, ...]]
    logit_count: int

    def describe(self, observation: Any) -> Description: ...

    def encode(self, observation: Any) -> Sequence[ArrayLike]:
        """Return an array for each of `input_shapes`."""

    def sample_hidden_state(self, observation: Any, rng: random.Random, /) -> Any:
        """Draw all that the mover cannot see. Any beliefs of `ismcts_policy` come by keyword."""

    def search_begin(self, observation: Any, hidden: Any) -> tuple[int, Any]:
        """Create a state in the world `hidden`, and return its id and observation."""

    def search_step(self, search_id: int, action: Action) -> tuple[int, Any]:
        """Return the id and observation of a new state after `action`.

        This may raise `StepRefusedError`.
        """

    def search_release(self, search_id: int) -> None: ...

    def search_end(self) -> None:
        """Free all states. It is called once after every decision, also one that fails."""


class _State(NamedTuple):
    search_id: int | None  # None for the decision's own observation
    observation: Any
    description: Description


class SearchApiRules(Rules[_State]):
    name = "search_api"
    hidden_information = chance = True

    def __init__(
        self, api: SearchApi, observation: Any, hidden: Any, beliefs: dict[str, Any]
    ) -> None:
        self.input_shapes, self.logit_count = api.input_shapes, api.logit_count
        self.default_settings = getattr(api, "default_settings", {})
        self._api, self._observation = api, observation
        self._hidden, self._beliefs = hidden, beliefs

    def initial_state(self, start: str) -> _State:
        return self._state(None, self._observation)

    def determinize(self, state: _State, rng: random.Random) -> _State:
        hidden = self._api.sample_hidden_state(state.observation, rng, **self._beliefs)
        return self._state(*self._api.search_begin(state.observation, hidden))

    def reveal(self, state: _State) -> _State:
        if self._hidden is None:
            raise InvalidInputError(
                "fixed_hidden: use ismcts_policy_with_hidden, and give `hidden`"
            )
        return self._state(*self._api.search_begin(state.observation, self._hidden))

    def play(self, state: _State, action: Action) -> _State:
        assert state.search_id is not None  # simulations start from a world
        return self._state(*self._api.search_step(state.search_id, action))

    def release(self, state: _State) -> None:
        if state.search_id is not None:
            self._api.search_release(state.search_id)

    def payoff(self, state: _State) -> float | None:
        return state.description.payoff

    def mover(self, state: _State) -> int:
        return state.description.mover

    def actions(self, state: _State) -> Sequence[Action]:
        return state.description.actions

    def information_set(self, state: _State) -> Key:
        return state.description.information_set

    def progress(self, state: _State) -> float | None:
        return state.description.progress

    def encode(self, state: _State) -> Sequence[ArrayLike]:
        return self._api.encode(state.observation)

    def _state(self, search_id: int | None, observation: Any) -> _State:
        return _State(search_id, observation, self._api.describe(observation))
