"""A shogi model's search against a random player, its own policy, and Fairy-Stockfish."""

import argparse

from leafpool_client import Client, match
from leafpool_server.cli.connect import connect
from leafpool_server.cli.hardware_flags import HardwareFlags

OPPONENTS = ("random", "policy", "100", "1000", "10000")
MAX_MOVES = 320
PARALLEL_GAMES = 16


def player(name: str, client: Client, engine: str) -> match.Player:
    if name == "random":
        return match.RandomPlayer()
    if name == "policy":
        return match.SearchPlayer(name, client, policy_only=True)
    return match.UsiPlayer(f"{name} nodes", [engine], match.UsiLimits(nodes=int(name)), {})


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.shogi_strength", description=__doc__)
    parser.add_argument("--model", default="", help="a file; by default the bundled model")
    parser.add_argument("--simulations", type=int, default=32)
    parser.add_argument("--games", type=int, default=200, help="against each opponent")
    parser.add_argument("--engine", default="/usr/games/fairy-stockfish")
    parser.add_argument("opponents", nargs="*", help="random, policy, or the engine's nodes")
    arguments = parser.parse_args()

    with connect(None, "shogi", arguments.model, HardwareFlags(precision="float32")) as client:
        search = match.SearchPlayer("search", client, simulations=arguments.simulations)
        openings = match.random_openings(client, "shogi", arguments.games // 2)
        for name in arguments.opponents or OPPONENTS:
            opponent = player(name, client, arguments.engine)
            games = match.Match(client, "shogi", search, opponent, openings, max_moves=MAX_MOVES)
            summary = match.summarize(games.play(PARALLEL_GAMES))
            assert summary is not None
            elo, low, high = summary.elo
            print(
                f"{opponent.name:12} +{summary.wins} ={summary.draws} -{summary.losses}  "
                f"{summary.score.value:.1%}  {elo:+.0f} Elo ({low:+.0f} to {high:+.0f})  "
                f"{summary.rules}",
                flush=True,
            )


if __name__ == "__main__":
    main()
