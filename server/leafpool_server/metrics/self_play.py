"""The health of self-play, by game and model."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
from prometheus_client import CollectorRegistry

from leafpool_search.compiled import Floats
from leafpool_search.core.referee import DRAW
from leafpool_search.core.report import Report
from leafpool_search.selfplay import Games
from leafpool_search.selfplay.games import NO_PLAYER, RESIGNATION
from leafpool_server.metrics.histogram import Histogram
from leafpool_server.metrics.ismcts import NATS
from leafpool_server.metrics.numbers import Numbers

RECENT_GAMES = 4096  # A game counts as a repeat only if it equals one of so many others.
OUTCOMES = {0: "player_0_won", 1: "player_1_won", DRAW: "draw"}
MOVES = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)


class SelfPlayFamilies:
    def __init__(self, registry: CollectorRegistry, labels: Sequence[str]) -> None:
        def counter(name: str, documentation: str, *own: str) -> Numbers:
            full_name = f"leafpool_selfplay_{name}_total"
            return Numbers(full_name, documentation, (*labels, *own), registry)

        def histogram(name: str, documentation: str, bounds: Sequence[float]) -> Histogram:
            return Histogram(f"leafpool_selfplay_{name}", documentation, labels, bounds, registry)

        self.games = counter("games", "Games that ended.", "outcome")
        self.repeats = counter("repeated_games", "Those with the moves of a recent one.")
        self.resignations = counter("resignations", "Those that a player resigned.")
        self.checks = counter("resignation_checks", "Those played out in place of a resignation.")
        self.false = counter("false_resignations", "Checks in which that player did not lose.")
        self.moves = histogram("game_moves", "A game's moves after its start position.", MOVES)
        self.entropy = histogram("target_entropy", "Of a policy target, in nats.", (0.01, *NATS))


class SelfPlayMetrics:
    """The series of one game and model, which their `EngineMetrics` guards."""

    def __init__(self, families: SelfPlayFamilies, game: str, model: str) -> None:
        self._games = {
            winner: families.games.labels(game, model, name) for winner, name in OUTCOMES.items()
        }
        self._repeats = families.repeats.labels(game, model)
        self._resignations = families.resignations.labels(game, model)
        self._checks = families.checks.labels(game, model)
        self._false = families.false.labels(game, model)
        self._moves = families.moves.labels(game, model)
        self._entropy = families.entropy.labels(game, model)
        self._recent: collections.OrderedDict[int, None] = collections.OrderedDict()

    def record(self, games: Games) -> None:
        winners, checked = games.endings["winner"], games.would_resign != NO_PLAYER
        for winner, series in self._games.items():
            series.value += int(np.count_nonzero(winners == winner))
        is_resignation = np.array([name == RESIGNATION for name in games.rule_names])
        self._resignations.value += int(is_resignation[games.endings["rule"]].sum())
        self._checks.value += int(checked.sum())
        self._false.value += int((checked & (winners != 1 - games.would_resign)).sum())
        self._moves.observe_all(games.move_counts)
        self._entropy.observe_all(_entropies(games.report))
        for fingerprint in _fingerprints(games):
            self._repeats.value += fingerprint in self._recent
            self._recent[fingerprint] = None
            self._recent.move_to_end(fingerprint)
            if len(self._recent) > RECENT_GAMES:
                self._recent.popitem(last=False)


def _fingerprints(games: Games) -> list[int]:
    """Hash the names of each game's moves, since a plug-in's codes differ between threads."""
    names = tuple(games.names(games.moves))
    bounds = itertools.pairwise([0, *games.move_counts.cumsum().tolist()])
    return [
        hash((opening.start, *opening.moves, *names[first:end]))
        for opening, (first, end) in zip(games.openings, bounds, strict=True)
    ]


def _entropies(report: Report) -> Floats:
    """Return the entropy of each search's policy."""
    policy, summaries = report.moves["policy"], report.summaries
    terms = np.zeros(len(policy) + 1, np.float32)  # The last search may end at the last move.
    positive = np.flatnonzero((policy > 0) & (policy < 1))
    terms[positive] = -policy[positive] * np.log(policy[positive])
    # Every other sum is over a principal variation.
    bounds = np.column_stack([summaries["start"], summaries["pv_start"]]).ravel()
    entropies: Floats = np.add.reduceat(terms, bounds)[::2]
    return entropies
