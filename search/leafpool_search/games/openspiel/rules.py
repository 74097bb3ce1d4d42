"""An OpenSpiel game as a plug-in."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyspiel
from numpy.typing import ArrayLike
from open_spiel.python.observation import INFO_STATE_OBS_TYPE, make_observation

from leafpool_search.core.game import CHANCE
from leafpool_search.errors import InvalidInputError, quoted
from leafpool_search.games.openspiel.gin_rummy import GinRummyDeterminizer
from leafpool_search.games.openspiel.movers import hides_mover, mover_shape
from leafpool_search.games.openspiel.names import NOT_ZERO_SUM, read_name
from leafpool_search.plugin import Action, Key, Rules

# The server sizes its own arrays by these, and a game's parameters decide them.
MAX_LOGITS = 16384
MAX_INPUTS = 16384
MAX_LEGAL_ACTIONS = 1024
DEALS = 32  # So many are tried to reach a player's decision, since a deal may end a game.
# Each has the `q_temperature` at which it plays when it has no network.
POKER = {"kuhn_poker": 0.2, "leduc_poker": 0.12, "universal_poker": 0.03}


class OpenSpielRules(Rules[Any]):
    """A state is OpenSpiel's, and an action's name is its id."""

    max_legal_actions = MAX_LEGAL_ACTIONS

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._game = game = pyspiel.load_game(*read_name(name))
            self._kind = kind = game.get_type()
            self.hidden_information = (
                kind.information != pyspiel.GameType.Information.PERFECT_INFORMATION
            )
            self._determinizer = (
                GinRummyDeterminizer(game) if kind.short_name == "gin_rummy" else None
            )
            self.logit_count = game.num_distinct_actions()
            self._require(game.num_players() == 2, f"has {game.num_players()} players, not 2")
            self._require(kind.utility == pyspiel.GameType.Utility.ZERO_SUM, NOT_ZERO_SUM)
            self._require(self.logit_count <= MAX_LOGITS, f"has over {MAX_LOGITS} actions")
            # Chess960 draws its first position, and still calls itself deterministic.
            self.chance = (
                kind.chance_mode != pyspiel.GameType.ChanceMode.DETERMINISTIC
                or game.new_initial_state().is_chance_node()
            )
            self._check_first_decision()
            self._choose_input()
        except pyspiel.SpielError as error:
            cause = quoted(str(error), limit=300)
            raise InvalidInputError(f"game: OpenSpiel refuses {quoted(name)}: {cause}") from None
        if temperature := POKER.get(kind.short_name):
            self.default_settings = {
                "root_selection": "mirror_descent",
                "q_temperature": temperature,
            }
        self._stake = game.max_utility()
        self._actions = [Action(str(number), number) for number in range(self.logit_count)]
        self._last: tuple[list[int], tuple[Action, ...]] = ([], ())

    def initial_state(self, start: str) -> Any:
        if start.strip():
            raise InvalidInputError("start: must be empty; give the whole history in moves")
        return self._game.new_initial_state()

    def payoff(self, state: Any) -> float | None:
        return state.player_return(0) / self._stake if state.is_terminal() else None

    def mover(self, state: Any) -> int:
        player: int = state.current_player()  # OpenSpiel's number for chance is `CHANCE`.
        return player

    def actions(self, state: Any) -> Sequence[Action]:
        if self.chance and state.is_chance_node():
            return [Action(str(n), n, probability=odds) for n, odds in state.chance_outcomes()]
        last, actions = self._last  # Successive states often have the same.
        if (legal := state.legal_actions()) != last:
            actions = tuple(map(self._actions.__getitem__, legal))
            self._last = legal, actions
        return actions

    def play(self, state: Any, action: Action) -> Any:
        return state.child(action.logit)

    def encode(self, state: Any) -> Sequence[ArrayLike]:
        """Return arrays that the next call overwrites, which spares a copy."""
        mover: int = state.current_player()
        self._observation.set_from(state, mover)
        return self._inputs[mover]

    def information_set(self, state: Any) -> Key:
        if not self.hidden_information:
            return str(state.history_str())
        if self._kind.provides_information_state_string:
            return str(state.information_state_string())
        return str(state.observation_string())

    def determinize(self, state: Any, rng: random.Random) -> Any:
        if self._determinizer:
            return self._determinizer.determinize(state, rng)
        return state.resample_from_infostate(state.current_player(), rng.random)

    def previous_decision(self, state: Any) -> tuple[Any, int] | None:
        """Replay the history, since few games can undo a move. Only poker's is short enough."""
        history = state.full_history() if self._kind.short_name in POKER else []
        while history:
            if (last := history.pop()).player != CHANCE:
                earlier = self._game.new_initial_state()
                for move in history:
                    earlier.apply_action(move.action)
                return earlier, last.action
        return None

    def _check_first_decision(self) -> None:
        deals = map(self._dealt, range(DEALS))
        state: Any = next((state for state in deals if not state.is_terminal()), None)
        self._require(state is not None, "is over before anyone moves")
        few = len(state.legal_actions()) <= MAX_LEGAL_ACTIONS
        self._require(few, f"has over {MAX_LEGAL_ACTIONS} legal actions at once")
        if self.hidden_information:
            try:
                self.determinize(state, random.Random(0))
            except pyspiel.SpielError:
                self._require(False, "has hidden information, and OpenSpiel cannot resample it")

    def _dealt(self, seed: int) -> Any:
        """Return the first state in which chance does not move."""
        state, rng = self._game.new_initial_state(), random.Random(seed)
        while state.is_chance_node():
            state.apply_action(*rng.choices(*zip(*state.chance_outcomes(), strict=True)))
        return state

    def _choose_input(self) -> None:
        """Use the information state tensor if there is one, and else the observation tensor."""
        game, recall = self._game, self._kind.provides_information_state_tensor
        shape = game.information_state_tensor_shape() if recall else game.observation_tensor_shape()
        self._require(math.prod(shape) <= MAX_INPUTS, f"has over {MAX_INPUTS} inputs")
        hidden = hides_mover(self._kind.short_name, game.get_parameters())
        added = [mover_shape(tuple(shape))] if hidden else []
        self.input_shapes = [tuple(shape), *added]
        # This writes into one array, where the state's methods would build a list of floats.
        self._observation = make_observation(game, INFO_STATE_OBS_TYPE if recall else None)
        tensor = self._observation.tensor.reshape(shape)
        self._inputs = [[tensor, *(np.full(each, n, np.float32) for each in added)] for n in (0, 1)]

    def _require(self, condition: bool, objection: str) -> None:
        if not condition:
            raise InvalidInputError(f"game: {quoted(self.name)} {objection}")
