"""Elo ratings of many players, by maximum likelihood in the Bradley-Terry model."""

import collections
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leafpool_client.match.errors import MatchError
from leafpool_client.match.records import GameRecord
from leafpool_client.match.statistics import (
    Z_95,
    Estimate,
    effective_tosses,
    pair_score,
    whole_pairs,
)

ELO_PER_LOGIT = 400 / math.log(10)
# A normal prior with this deviation keeps a clean sweep finite. Drawn games that are added to
# each pairing would do so too, but they squeeze a field whose ends never draw.
PRIOR_ELO = 1000
MAX_STEPS = 200

_Floats = NDArray[np.float64]


class Rating(NamedTuple):
    """One player's result over its whole pairs."""

    name: str
    games: int
    score: float  # A win is 1 and a draw 1/2.
    elo: Estimate  # The mean of all the players is 0.


def by_pairing(records: Iterable[GameRecord]) -> dict[tuple[str, str], list[GameRecord]]:
    """Group games by the names of their A and B."""
    pairings = collections.defaultdict(list)
    for record in records:
        names, side = record["players"], record["side_of_a"]
        pairings[names[side], names[1 - side]].append(record)
    return dict(pairings)


def rate(records: Iterable[GameRecord]) -> list[Rating]:
    """Rate each name that has played a whole pair, in the order in which the names first come."""
    pairings = {
        names: scores
        for names, games in by_pairing(records).items()
        if (scores := list(map(pair_score, whole_pairs(games))))
    }
    ratings = []
    for name, elo in elo_estimates(pairings).items():
        scores = [s for (a, _), each in pairings.items() if a == name for s in each]
        scores += [1 - s for (_, b), each in pairings.items() if b == name for s in each]
        ratings.append(Rating(name, 2 * len(scores), statistics.fmean(scores), elo))
    return ratings


def elo_estimates(pairings: Mapping[tuple[str, str], Sequence[float]]) -> dict[str, Estimate]:
    """Return each player's rating, from the first player's score in each pair of each pairing."""
    names = list(dict.fromkeys(name for pairing in pairings for name in pairing))
    if not names:
        return {}
    # A pairing's row gives the difference between its players when multiplied by the ratings.
    design = np.array([[(n == a) - (n == b) for n in names] for a, b in pairings], float)
    if np.linalg.matrix_rank(design) < len(names) - 1:
        raise MatchError("the players fall into groups with no game between them")
    pairs, points, tosses = (
        np.array([figure(scores) for scores in pairings.values()], float)
        for figure in (len, math.fsum, effective_tosses)
    )
    logits = _fit(design, pairs, points)

    # The sandwich estimator lets each pairing vary as its pairs do, and not as coin tosses would.
    weights = pairs * _toss_variance(design @ logits)
    bread = np.linalg.inv(_information(design, weights))
    covariance = bread @ _information(design, weights * pairs / tosses) @ bread
    centring = np.eye(len(names)) - 1 / len(names)
    reaches = Z_95 * ELO_PER_LOGIT * np.sqrt(np.diag(centring @ covariance @ centring))
    elos = zip(names, (ELO_PER_LOGIT * logits).tolist(), reaches.tolist(), strict=True)
    return {name: Estimate(elo, elo - reach, elo + reach) for name, elo, reach in elos}


def _fit(design: _Floats, pairs: _Floats, points: _Floats) -> _Floats:
    """Maximize the posterior by Newton's method, in steps that are too short to overshoot far."""
    logits = np.zeros(design.shape[1])
    for _ in range(MAX_STEPS):
        leads = design @ logits
        surprises = points - pairs * _expected_score(leads)
        gradient = design.T @ surprises - logits * (ELO_PER_LOGIT / PRIOR_ELO) ** 2
        step = np.linalg.solve(_information(design, pairs * _toss_variance(leads)), gradient)
        length = np.abs(step).max()
        logits += step / max(1, length)
        if length < 1e-9:
            break
    return logits


def _information(design: _Floats, weights: _Floats) -> _Floats:
    """Return the information matrix of pairings with these weights, with the prior's added."""
    prior = np.eye(design.shape[1]) * (ELO_PER_LOGIT / PRIOR_ELO) ** 2
    return (design.T * weights) @ design + prior


def _expected_score(leads: _Floats) -> _Floats:
    scores: _Floats = 1 / (1 + np.exp(-leads))
    return scores


def _toss_variance(leads: _Floats) -> _Floats:
    return _expected_score(leads) * _expected_score(-leads)
