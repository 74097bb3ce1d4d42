"""What one step asks of a plug-in, and what becomes of answers that break the interface."""

import collections

import numpy as np
import pytest

from leafpool_search import GameError, GumbelConfig, ISMCTSConfig, Searcher
from leafpool_search.core.job import Job
from leafpool_search.plugin import Action, PluginGame
from leafpool_search.plugin.packing import PackedRows
from support.evaluators import essence, scrambled
from support.faulty_games import DiceRace, Race
from support.runners import run_to_the_end

BAD_ACTIONS = {
    "twice": ([Action("a", 1), Action("b", 0), Action("c", 1)], "the same logit"),
    "twice_in_order": ([Action("a", 0), Action("b", 1), Action("c", 1)], "the same logit"),
    "large": ([Action("a", 300)], "not from 0 to"),
    "next": (None, "not from 0 to"),
    "huge": ([Action("a", 2**40)], "not from 0 to"),
    "negative": ([Action("a", -1)], "not from 0 to"),
    "fraction": ([Action("a", 1.0)], "TypeError"),
    "many": ([Action(str(logit), logit) for logit in range(4)], "over the limit of 3"),
    "none": ([], "gave none"),
}


class Miscounting(Race):
    max_legal_actions = 3

    def __init__(self, logit_count, order):
        self.logit_count, self.order = logit_count, order

    def actions(self, state):
        if state.fault and state.plies == 2:
            listed = BAD_ACTIONS[state.fault[0]][0]
            return [Action("a", self.logit_count)] if listed is None else listed
        return super().actions(state)[:: self.order]


@pytest.mark.parametrize(("config", "order"), [(GumbelConfig(), 1), (ISMCTSConfig(), -1)])
@pytest.mark.parametrize("fault", BAD_ACTIONS)
@pytest.mark.parametrize("logit_count", [4, 300])
def test_bad_actions_deep_in_one_search_fail_it_alone(logit_count, fault, config, order):
    game = PluginGame(Miscounting(logit_count, order))

    def run(*starts):
        return run_to_the_end([Job(game.position(s), config, 0) for s in starts], scrambled, 4096)

    before, failure, after = run("", fault, "")
    assert isinstance(failure, GameError)
    assert BAD_ACTIONS[fault][1] in str(failure)
    assert essence(before) == essence(after) == essence(*run(""))


class Counting(DiceRace):
    def __init__(self):
        self.calls = collections.Counter()

    def determinize(self, state, rng):
        self.calls["determinize"] += 1
        return super().determinize(state, rng)


class Releasing(Counting):
    def release(self, state):
        self.calls["release"] += 1


def test_a_world_is_drawn_once_unless_the_rules_release_their_states():
    results, draws = [], []
    for rules in (Counting(), Releasing()):
        game, config = PluginGame(rules), ISMCTSConfig(determinizations=4)
        rules.calls.clear()
        results += Searcher(game, scrambled).search([game.position()], config, [0])
        draws.append(rules.calls["determinize"])
    assert essence(results[0]) == essence(results[1])
    assert draws[0] == 4 < draws[1]


@pytest.mark.parametrize("odd_one", [0, 1, -0.0, -1, 0.5, 2, np.nan])
def test_inputs_cross_the_pipe_bit_for_bit(odd_one):
    values = np.random.default_rng(0).integers(0, 2, (5, 6)).astype(np.float32)
    values[3, 4] = odd_one
    packed = PackedRows.of(rows := values.view(np.uint8))
    assert packed.unpack().tolist() == rows.tolist()
    assert packed.is_binary == (str(odd_one) in ("0", "1"))
