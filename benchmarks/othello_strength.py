"""Othello against OpenSpiel's C++ MCTSBot, which has one random rollout in each simulation.

Leafpool searches with its default settings: for a fixed number of simulations, or else for the CPU
time that the bot has used and it has not.
"""

import argparse
import contextlib
import random
import statistics
import time

import pyspiel

from leafpool_search import Analyst, GumbelConfig, Limits, Searcher, load_game
from leafpool_server.models import Model, load_model

GAME, THEIR_GAME = load_game("othello"), pyspiel.load_game("othello")
OPENING_PLIES = 4
EXPLORATION, MEMORY_MB = 2.0, 1000  # as in OpenSpiel's own example


class Match:
    def __init__(self, model: Model, ours: int | None, simulations: int) -> None:
        rollouts = pyspiel.RandomRolloutEvaluator(n_rollouts=1, seed=0)
        self._bot = pyspiel.MCTSBot(
            THEIR_GAME, rollouts, EXPLORATION, simulations, MEMORY_MB, True, 0, False
        )
        self._budget = ours
        self._searcher, self._analyst = (
            Searcher(GAME, model.evaluate),
            Analyst(GAME, model.evaluate),
        )
        self._analyst.analyze(limits=Limits(nodes=100))  # loads the kernels
        self.our_seconds = self.their_seconds = 0.0
        self.plies = 0

    def play(self, side: int, seed: int) -> float:
        """Return Leafpool's payoff as player `side`, after a random opening."""
        dice, state, moves = random.Random(seed), THEIR_GAME.new_initial_state(), list[str]()
        while not state.is_terminal():
            if len(moves) < OPENING_PLIES or len(state.legal_actions()) == 1:
                action = dice.choice(state.legal_actions())
            elif state.current_player() == side:
                action = state.string_to_action(self._our_move(moves, seed))
            else:
                action = self._their_move(state)
            moves.append(state.action_to_string(action))
            state.apply_action(action)
        return float(state.returns()[side])

    def _our_move(self, moves: list[str], seed: int) -> str:
        start, allowed = time.process_time(), self.their_seconds - self.our_seconds
        if self._budget is None:
            result = self._analyst.analyze(
                moves=moves,
                limits=Limits(),
                seed=seed,
                should_stop=lambda: time.process_time() - start >= allowed,
            )
        else:
            config = GumbelConfig(simulations=self._budget)
            (result,) = self._searcher.search([GAME.position(moves=moves)], config, [seed])
        self.our_seconds += time.process_time() - start
        self.plies += 1
        return result.action

    def _their_move(self, state: pyspiel.State) -> int:
        start = time.process_time()
        action: int = self._bot.step(state)
        self.their_seconds += time.process_time() - start
        return action


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.othello_strength", description=__doc__)
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--simulations", type=int, default=200, help="the bot's, for each move")
    parser.add_argument("--ours", type=int, help="Leafpool's simulations; by default, equal time")
    parser.add_argument("--model", help="a file, or playouts; by default the bundled model")
    arguments = parser.parse_args()
    with contextlib.closing(load_model(GAME, arguments.model, threads=1)) as model:
        match = Match(model, arguments.ours, arguments.simulations)
        payoffs = [match.play(number % 2, number // 2) for number in range(arguments.games)]
    wins, draws, losses = (payoffs.count(payoff) for payoff in (1, 0, -1))
    print(
        f"Leafpool scores {(statistics.mean(payoffs) + 1) / 2:.1%}: {wins} wins, {draws} draws and "
        f"{losses} losses, in {match.our_seconds:.1f} CPU s to the bot's {match.their_seconds:.1f} "
        f"({1000 * match.our_seconds / match.plies:.0f} ms a move)"
    )


if __name__ == "__main__":
    main()
