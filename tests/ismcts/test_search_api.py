"""One decision as a function call, in a built-in game or in an outside simulator."""

import itertools

import pytest

from leafpool_search import GameError, InvalidInputError, ISMCTSConfig, load_game, uniform
from leafpool_search.ismcts import Description, ismcts_policy, ismcts_policy_with_hidden
from leafpool_search.plugin import Action


class Shells:
    """Guess the shell that hides the pea. An observation is the payoff, once there is one."""

    input_shapes = ((1,),)
    logit_count = 3

    def __init__(self, lifespan=None):
        self.peas, self.ends = {}, 0
        self._ids = itertools.islice(itertools.count(), lifespan)

    def describe(self, observation):
        return Description(0, [Action(str(n), n) for n in range(3)], "guess", payoff=observation)

    def encode(self, observation):
        return [[0.0]]

    def sample_hidden_state(self, observation, rng, /, odds=(1, 1, 1)):
        return rng.choices(range(3), odds)[0]

    def search_begin(self, observation, hidden):
        return self._new(hidden), observation

    def search_step(self, search_id, action):
        pea = self.peas[search_id]
        return self._new(pea), 1.0 if action.logit == pea else -1.0

    def search_release(self, search_id):
        del self.peas[search_id]

    def search_end(self):
        self.ends += 1

    def _new(self, pea):
        self.peas[number := next(self._ids)] = pea
        return number


def test_beliefs_reach_the_sampler_and_every_state_is_released():
    api = Shells()
    result = ismcts_policy(None, uniform, search_api=api, seed=0, odds=(1, 50, 1))
    assert (result.action, api.peas, api.ends) == ("1", {}, 1)


def test_the_fixed_hidden_search_plays_in_the_given_world():
    api = Shells()
    result = ismcts_policy_with_hidden(None, uniform, hidden=0, search_api=api)
    assert (result.q_values.tolist(), api.peas, api.ends) == ([1, -1, -1], {}, 1)
    with pytest.raises(InvalidInputError, match="hidden"):
        ismcts_policy(None, uniform, search_api=api, config=ISMCTSConfig(fixed_hidden=True))


def test_the_session_ends_when_the_simulator_or_the_network_fails():
    api = Shells(lifespan=20)
    with pytest.raises(GameError):
        ismcts_policy(None, uniform, search_api=api)
    with pytest.raises(ZeroDivisionError):
        ismcts_policy(None, lambda leaves: 1 / 0, search_api=api)
    assert api.ends == 2


def test_a_position_needs_no_simulator():
    game = load_game("leduc_poker")
    unbeatable = game.position(moves="Kh ? raise call Ks raise raise")
    assert ismcts_policy(unbeatable, uniform, seed=0).action == "call"
    with pytest.raises(InvalidInputError, match=r"moves\[1\].*fixed-hidden search needs all"):
        ismcts_policy_with_hidden(unbeatable, uniform)
