"""Matches on the clock between two precisions, or two rules for the width of a wave.

A player is PRECISION:RULE. The rule is `sweeps`, `size` (as for a search of so many nodes), or a
number, which stands for `STALENESS` in the rule that follows the model's cost.
"""

import argparse
import random
import statistics
import time
from unittest import mock

from leafpool_search import Analyst, Evaluations, Game, Leaves, Limits, load_game
from leafpool_search.core import stages
from leafpool_server.models import load_model

OPENING_PLIES, MAX_PLIES = 6, 256
GPU_WIDTH = 512  # with --delay, a call costs as much as many rows, as on a GPU


class Player:
    def __init__(self, game: Game, text: str, arguments: argparse.Namespace) -> None:
        precision, _, self._rule = text.partition(":")
        model = load_model(game, arguments.model, precision=precision, threads=1)
        assert model.cost is not None

        def evaluate(leaves: Leaves) -> Evaluations:
            if arguments.delay:
                time.sleep(arguments.delay)
            return model.evaluate(leaves)

        cost = model.cost._replace(fixed=model.cost.fixed + arguments.delay)
        max_width = GPU_WIDTH if arguments.delay else model.max_batch // 2
        by_cost = self._rule not in ("size", "sweeps")
        self._analyst = Analyst(game, evaluate, max_width, cost if by_cost else None)
        self._limits = Limits(seconds=arguments.seconds)
        self.simulations: list[int] = []

    def move(self, moves: list[str]) -> str:
        constants = {"size": {"MIN_WIDE_WAVE": 8}, "sweeps": {"MIN_WIDE_WAVE": 2**31}}
        changed = constants.get(self._rule) or {"STALENESS": float(self._rule or stages.STALENESS)}
        with mock.patch.multiple(stages, **changed):
            result = self._analyst.analyze(moves=moves, limits=self._limits)
        self.simulations.append(result.stats.simulations)
        return result.action


def play(game: Game, players: list[Player], seed: int) -> float:
    """Return the first player's score, from 0 to 1."""
    dice, moves = random.Random(seed), list[str]()
    while (position := game.position(moves=moves)).outcome is None and len(moves) < MAX_PLIES:
        if len(moves) < OPENING_PLIES:
            moves.append(dice.choice(game.legal_actions(position)))
        else:
            moves.append(players[position.mover].move(moves))
    return ((game.payoff(position) or 0) + 1) / 2


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.equal_time", description=__doc__)
    parser.add_argument("game")
    parser.add_argument("players", nargs=2)
    parser.add_argument("--model", help="a file; by default the bundled model")
    parser.add_argument("--seconds", type=float, default=0.05, help="for each move")
    parser.add_argument("--games", type=int, default=200)
    parser.add_argument("--delay", type=float, default=0, help="seconds added to each model call")
    arguments = parser.parse_args()

    game = load_game(arguments.game)
    a, b = (Player(game, text, arguments) for text in arguments.players)
    play(game, [a, b], seed=-1)  # loads the kernels
    pairs = [
        (play(game, [a, b], seed) + 1 - play(game, [b, a], seed)) / 2
        for seed in range(arguments.games // 2)
    ]
    margin = 1.96 * statistics.stdev(pairs) / len(pairs) ** 0.5
    simulations = " and ".join(f"{statistics.median(each.simulations):.0f}" for each in (a, b))
    print(
        f"{game.name}, {arguments.seconds} s, {2 * len(pairs)} games: {arguments.players[0]} "
        f"scores {statistics.mean(pairs):.1%} ± {margin:.1%} against {arguments.players[1]}, "
        f"with {simulations} simulations a move"
    )


if __name__ == "__main__":
    main()
