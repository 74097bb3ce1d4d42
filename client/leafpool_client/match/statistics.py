"""Who is stronger, and how sure that is.

The two games of a pair share an opening and a deal, so they are not independent. Each interval
therefore takes the pair as its sample.
"""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from leafpool_client.match.records import GameRecord

Z_95 = statistics.NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


class Summary(NamedTuple):
    """The whole pairs of a match, from the side of its first contestant."""

    games: int
    wins: int
    draws: int
    losses: int
    distinct_games: int  # if this is well under `games`, the intervals are too narrow
    score: Estimate  # a win is 1 and a draw 1/2
    elo: Estimate
    payoff: Estimate  # the mean result, which is what counts in a game with stakes
    rules: dict[str, int]  # how the games ended


def summarize(records: Iterable[GameRecord]) -> Summary | None:
    """None until a pair is whole."""
    if not (pairs := list(whole_pairs(records))):
        return None
    games = [game for pair in pairs for game in pair]
    points = Counter(map(_points, games))
    score = score_estimate(list(map(pair_score, pairs)))
    return Summary(
        games=len(games),
        wins=points[1],
        draws=points[0.5],
        losses=points[0],
        distinct_games=len(set(map(_identity, games))),
        score=score,
        elo=Estimate(*map(elo, score)),
        payoff=_mean_estimate([statistics.fmean(map(_payoff, pair)) for pair in pairs]),
        rules=dict(Counter(game["rule"] for game in games).most_common()),
    )


def elo(score: float) -> float:
    """The difference in rating at which this score is expected."""
    if score in (0, 1):
        return math.copysign(math.inf, score - 0.5)
    return 400 * math.log10(score / (1 - score))


def score_estimate(scores: Sequence[float]) -> Estimate:
    """Wilson's interval, for as many coin tosses as would have the variance of these scores."""
    score = statistics.fmean(scores)
    pull = Z_95**2 / effective_tosses(scores)
    centre = (score + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * (score * (1 - score) + pull / 4)) / (1 + pull)
    return Estimate(score, centre - reach if score > 0 else 0, centre + reach if score < 1 else 1)


def effective_tosses(scores: Sequence[float]) -> float:
    """Return how many coin tosses have a mean that varies as much as the mean of `scores`."""
    # With one pair won and one lost added, a short or one-sided match cannot claim certainty.
    padded = [0, 1, *scores]
    mean = statistics.fmean(padded)
    return len(scores) * mean * (1 - mean) / statistics.pvariance(padded)


def pair_score(pair: tuple[GameRecord, GameRecord]) -> float:
    return statistics.fmean(map(_points, pair))


def whole_pairs(records: Iterable[GameRecord]) -> Iterator[tuple[GameRecord, GameRecord]]:
    """A number may come again, since the records of several matches can be joined."""
    waiting: dict[tuple[int, int], GameRecord] = {}
    for record in records:
        number, side = record["pair"], record["side_of_a"]
        if partner := waiting.pop((number, 1 - side), None):
            yield partner, record
        else:
            waiting[number, side] = record


def _mean_estimate(payoffs: Sequence[float]) -> Estimate:
    mean = statistics.fmean(payoffs)
    reach = Z_95 * statistics.stdev([-1, 1, *payoffs]) / math.sqrt(len(payoffs))
    return Estimate(mean, max(-1, mean - reach), min(1, mean + reach))


def _points(game: GameRecord) -> float:
    return 0.5 if game["winner"] is None else float(game["winner"] == game["side_of_a"])


def _identity(game: GameRecord) -> tuple[object, ...]:
    """A live game's moves leave out what chance did, which its observations show."""
    observations = (decision.get("observation") for decision in game["decisions"])
    return game["side_of_a"], game["start"], *game["moves"], *filter(None, observations)


def _payoff(game: GameRecord) -> float:
    return -game["value"] if game["side_of_a"] else game["value"]
