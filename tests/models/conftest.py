import functools

import numpy as np
import pytest

from leafpool_search import from_network
from leafpool_server.models import load_model
from support.positions import random_moves


@pytest.fixture
def load():
    """`load_model` on the CPU, for models that close with the test."""
    models = []

    def load(game, path, **options):
        models.append(load_model(game, path and str(path), **{"device": "cpu", **options}))
        return models[-1]

    yield load
    for model in models:
        model.close()


@functools.cache
def _leaves(game, count):
    return game.leaves([game.position(moves=random_moves(game, n, n)) for n in range(count)])


@pytest.fixture
def leaves_of():
    """The leaves of that many positions, each from a longer random game than the last."""
    return _leaves


@pytest.fixture
def assert_evaluates_as():
    """Checks a model against a plain function of NumPy inputs, which the library unpacks.

    Returns the largest error of a logit, as a share of their range.
    """

    def check(model, game, network, tolerance=1e-4):
        leaves = _leaves(game, 24)
        expected, actual = from_network(network)(leaves), model.evaluate(leaves)
        error = np.abs(actual.logits - expected.logits).max() / np.ptp(expected.logits)
        assert error < tolerance
        assert actual.values == pytest.approx(expected.values, abs=tolerance)
        return error

    return check
