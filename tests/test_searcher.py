"""What a library user's evaluator may do to a `Searcher`."""

import math
from unittest import mock

import numpy as np
import pytest

from leafpool_search import EvaluationError, Evaluations, GumbelConfig, Searcher, load_game, uniform
from leafpool_search.plugin import PluginGame
from support.evaluators import Recording, essence, scrambled
from support.worlds import Worlds, bandit

GAME = load_game("connect_four")
POSITIONS = [GAME.position(moves="4"), GAME.position(moves="3 3")]


def searched(evaluator):
    return list(map(essence, Searcher(GAME, evaluator).search(POSITIONS, seeds=[0, 1])))


@pytest.mark.parametrize(
    "form", [lambda a: a.astype(np.float64), lambda a: a.repeat(2)[::2], np.ndarray.tolist]
)
def test_answers_in_another_form_give_the_same_result(form):
    def reformed(leaves):
        answers = scrambled(leaves)
        return Evaluations(form(answers.logits), form(answers.values))

    assert searched(scrambled) == searched(reformed)


def test_a_failure_is_raised_before_the_other_searches_end():
    def poisoned(leaves):
        answers = uniform(leaves)
        answers.values[0] = math.nan if len(evaluator.batches) == 1 else 0
        return answers

    evaluator = Recording(poisoned)
    with pytest.raises(EvaluationError, match="not finite"):
        Searcher(GAME, evaluator).search(POSITIONS, GumbelConfig(simulations=1000))
    assert len(evaluator.batches) == 1


def test_an_evaluator_that_raises_leaves_no_state_held_and_the_searcher_usable():
    rules, evaluator = (
        Worlds(bandit(0.0, 1.0), hidden=False),
        mock.Mock(side_effect=ZeroDivisionError),
    )
    searcher = Searcher(game := PluginGame(rules), evaluator)
    with pytest.raises(ZeroDivisionError):
        searcher.search([game.position()], GumbelConfig())
    assert (rules.log.held, rules.log.misuses) == (set(), 0)
    evaluator.side_effect = uniform
    assert searcher.search([game.position()], GumbelConfig())[0].action == "b"
