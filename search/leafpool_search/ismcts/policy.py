"""ISMCTS as plain functions: one decision, and the formulas that it uses."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leafpool_search.compiled import Records
from leafpool_search.core.config import MAX_LEAF_BATCH
from leafpool_search.core.drive import run_jobs
from leafpool_search.core.game import Position
from leafpool_search.core.improvement import ARM
from leafpool_search.core.job import checked_jobs
from leafpool_search.core.puct import visit_policy
from leafpool_search.core.result import SearchResult
from leafpool_search.core.runner import Runner
from leafpool_search.errors import InvalidInputError
from leafpool_search.evaluation.leaves import Evaluator, uniform
from leafpool_search.ismcts import formulas
from leafpool_search.ismcts.config import ISMCTSConfig
from leafpool_search.ismcts.forest import IsmctsForest
from leafpool_search.ismcts.records import CHOICE, CONFIG
from leafpool_search.ismcts.search_api import SearchApi, SearchApiRules
from leafpool_search.plugin import Key, PluginGame

_DEFAULT = ISMCTSConfig()


def ismcts_policy(
    observation: Any,
    policy_fn: Evaluator = uniform,
    *,
    search_api: SearchApi | None = None,
    config: ISMCTSConfig | None = None,
    seed: int | None = None,
    **beliefs: Any,
) -> SearchResult:
    """Decide a move in worlds that are drawn from what the mover can see.

    `observation` is a `Position`, or with `search_api` whatever that simulator describes.
    `beliefs`, such as deck lists, go to its `sample_hidden_state`. For many decisions at once
    use a `Searcher`, which is much faster. `config` is by default the game's own.
    """
    return _decide(observation, None, policy_fn, search_api, config, seed, beliefs)


def ismcts_policy_with_hidden(
    observation: Any,
    policy_fn: Evaluator = uniform,
    *,
    hidden: Any = None,
    search_api: SearchApi | None = None,
    config: ISMCTSConfig | None = None,
    seed: int | None = None,
) -> SearchResult:
    """Decide a move in the true world. It sees what the mover cannot, so only train with it.

    A `Position` spells that world out. With `search_api` it is `hidden`.
    """
    if (hidden is None) != (search_api is None):
        raise InvalidInputError("hidden: give it with a search_api, and only then")
    return _decide(observation, hidden, policy_fn, search_api, config, seed, {}, fixed_hidden=True)


def _decide(
    observation: Any,
    hidden: Any,
    policy_fn: Evaluator,
    search_api: SearchApi | None,
    config: ISMCTSConfig | None,
    seed: int | None,
    beliefs: dict[str, Any],
    **overrides: Any,
) -> SearchResult:
    def search(position: Position) -> SearchResult:
        game = position.game
        declared = game.default_settings if game.default_search == "ismcts" else {}
        settings = dataclasses.replace(config or ISMCTSConfig(**declared), **overrides)
        jobs = checked_jobs(game, [position], settings, None if seed is None else [seed])
        return run_jobs(Runner(IsmctsForest(game)), jobs, policy_fn, MAX_LEAF_BATCH)[0]

    if search_api is None:
        if beliefs or not isinstance(observation, Position):
            raise InvalidInputError("observation: without a search_api, give a Position only")
        return search(observation)
    try:
        return search(
            PluginGame(SearchApiRules(search_api, observation, hidden, beliefs)).position()
        )
    finally:
        search_api.search_end()


def candidate_action_indices(
    priors: ArrayLike,
    cap: int,
    categories: Sequence[int] | None = None,
    keys: Sequence[Key] | None = None,
) -> list[int]:
    """Return the actions that a cap keeps: the best of each category, then the best others.

    Actions with equal keys count as the first of them, with the sum of their priors.
    """
    scores = np.asarray(priors, np.float64)
    if scores.ndim != 1:
        raise InvalidInputError("priors: give one number for each action")
    if not isinstance(cap, numbers.Integral) or cap < 1:
        raise InvalidInputError(f"cap: {cap!r} is not a whole number of at least 1")
    categories = [0] * len(scores) if categories is None else categories
    keys = range(len(scores)) if keys is None else keys
    for field, given in (("categories", categories), ("keys", keys)):
        if len(given) != len(scores):
            raise InvalidInputError(f"{field}: give one for each of the {len(scores)} priors")
    first_with: dict[Key, int] = {}
    firsts = [first_with.setdefault(key, i) for i, key in enumerate(keys)]
    distinct = list(first_with.values())
    choices = np.zeros(len(distinct) + 1, CHOICE)
    choices["action"][:-1] = distinct
    choices["score"][:-1] = np.bincount(firsts, scores)[distinct]
    choices["category"][:-1] = np.asarray(categories)[distinct]
    kept: list[int] = choices["action"][: formulas.keep_best(choices, len(distinct), cap)].tolist()
    return kept


def visit_distribution(visits: ArrayLike) -> NDArray[np.float64]:
    """Return the `visit` policy target, which is each action's share of the visits."""
    arms = _visited_arms(visits)
    visit_policy(arms)
    return np.array(arms["policy"])


def q_distribution(
    q_values: ArrayLike,
    visits: ArrayLike,
    temperature: float = _DEFAULT.q_temperature,
    completed: bool = False,
) -> NDArray[np.float64]:
    """Return the `q_softmax` policy target, or with `completed` the `completed_q` one."""
    arms = _visited_arms(visits)
    if np.shape(q_values) != arms.shape:
        raise InvalidInputError(f"q_values: give one for each of the {len(arms)} actions")
    if not temperature > 0:  # NaN fails too
        raise InvalidInputError(f"temperature: {temperature} is not above 0")
    arms["q"] = q_values
    formulas.q_policy(arms, float(temperature), completed)
    return np.array(arms["policy"])


def leaf_value_from_decision(
    value: float,
    progress: float | None = None,
    auxiliary: float | None = None,
    config: ISMCTSConfig = _DEFAULT,
) -> float:
    """Return what a simulation backs up: the weighted mean of the estimates that are given."""
    given = (math.nan if term is None else float(term) for term in (value, progress, auxiliary))
    return formulas.leaf_value(np.frombuffer(config.packed, CONFIG)[0], *given)


def _visited_arms(visits: ArrayLike) -> Records:
    counts = np.asarray(visits)
    if counts.ndim != 1 or not counts.any() or counts.min() < 0:
        raise InvalidInputError("visits: give a count for each action, with at least one above 0")
    arms = np.zeros(len(counts), ARM)
    arms["visits"] = counts
    if (arms["visits"] != counts).any():
        raise InvalidInputError("visits: each must be a whole number below 2**31")
    return arms
