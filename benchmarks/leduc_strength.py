"""How well ISMCTS plays Leduc poker with the `uniform` model, beside OpenSpiel's ISMCTS.

A player's policy is how often it takes each action over repeated searches of every information
set. Exploitability and head-to-head results of such policies are exact, so the intervals (95%)
come from repeating the whole measurement with other seeds.
"""

import argparse
import ast
import statistics
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyspiel

from benchmarks.peers import open_spiel_ismcts as peer
from leafpool_search import Evaluator, ISMCTSConfig, Searcher, load_game, uniform
from leafpool_search.core.config import SearchConfig
from leafpool_search.games.leduc_poker import BETS

Policy: TypeAlias = dict[str, list[tuple[int, float]]]

REPEATS = 5
STUDENT_T = 2.776  # two-sided 95%, for REPEATS - 1 degrees of freedom
PEERS = ((2.0, True), (4.0, True), (8.0, True), (8.0, False))  # exploration, and if greedy
SETS = peer.information_sets()


def leafpool_policy(
    config: SearchConfig,
    searches: int,
    repeat: int,
    evaluator: Evaluator = uniform,
    by_policy: bool = False,
) -> Policy:
    """Count the moves, or `by_policy` average the policies that mirror descent draws them from."""
    game = load_game("leduc_poker")
    searcher = Searcher(game, evaluator)
    positions = [game.position(moves=moves) for _, moves in SETS.values()]
    counts = np.zeros((len(SETS), len(BETS)))
    for search in range(repeat * searches, (repeat + 1) * searches):
        seeds = range(search * len(SETS), (search + 1) * len(SETS))
        for row, result in zip(counts, searcher.search(positions, config, seeds), strict=True):
            if by_policy:
                row[[BETS.index(action) for action in result.actions]] += result.policy
            else:
                row[BETS.index(result.action)] += 1
    return as_policy(counts / counts.sum(1, keepdims=True))


def peer_policy(bot: Any, searches: int) -> Policy:
    shares = np.zeros((len(SETS), len(BETS)))
    for row, (state, _) in zip(shares, SETS.values(), strict=True):
        for _ in range(searches):
            for action, share in bot.get_policy(state):
                row[action] += share
    return as_policy(shares / searches)


def as_policy(shares: Any) -> Policy:
    return {
        name: [(action, float(row[action])) for action in state.legal_actions()]
        for (name, (state, _)), row in zip(SETS.items(), shares, strict=True)
    }


def as_shares(policy: Policy) -> np.ndarray:
    return np.array([[dict(policy[name]).get(bet, 0) for bet in range(len(BETS))] for name in SETS])


def exploitability(policy: Policy) -> float:
    return float(pyspiel.exploitability(peer.GAME, policy))


def winnings(policy: Policy, opponent: Policy) -> float:
    """Chips per hand, averaged over the two seats."""
    pair = [pyspiel.TabularPolicy(policy), pyspiel.TabularPolicy(opponent)]
    start = peer.GAME.new_initial_state()
    first = pyspiel.expected_returns(start, pair, -1, True)[0]
    second = pyspiel.expected_returns(start, pair[::-1], -1, True)[1]
    return float(first + second) / 2


def interval(values: Sequence[float]) -> str:
    margin = STUDENT_T * statistics.stdev(values) / len(values) ** 0.5
    return f"{statistics.mean(values):6.3f} ± {margin:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.leduc_strength", description=__doc__)
    parser.add_argument("settings", nargs="*", help="of ISMCTSConfig, such as c_puct=0.5")
    parser.add_argument("--searches", type=int, default=16, help="of each information set")
    arguments = parser.parse_args()
    settings = dict(setting.split("=", 1) for setting in arguments.settings)
    config = ISMCTSConfig(**{name: ast.literal_eval(text) for name, text in settings.items()})

    ours = [leafpool_policy(config, arguments.searches, repeat) for repeat in range(REPEATS)]
    print(f"{f'{config.budget} simulations':40}{'exploitability':18}Leafpool wins, chips per hand")
    print(f"{'Leafpool':40}{interval(list(map(exploitability, ours)))}")
    for exploration, greedy in PEERS:
        bots = [peer.compiled_bot(config.budget, n, exploration, greedy) for n in range(REPEATS)]
        theirs = [peer_policy(bot, arguments.searches) for bot in bots]
        name = f"OpenSpiel, c {exploration:g}, {'most visited' if greedy else 'by visit share'}"
        exploited = interval(list(map(exploitability, theirs)))
        print(f"{name:40}{exploited:18}{interval(list(map(winnings, ours, theirs)))}", flush=True)


if __name__ == "__main__":
    main()
