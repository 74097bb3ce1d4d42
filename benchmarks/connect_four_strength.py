"""How often a Connect Four model keeps the outcome in hard, exactly solved positions."""

import argparse
import contextlib
from pathlib import Path

from leafpool_search import GumbelConfig, Searcher, load_game
from leafpool_server.models import Model, load_model

GAME = load_game("connect_four")
# Each line has the moves so far, and then the best replies.
HARD_POSITIONS = Path(__file__).with_name("connect_four_hard.txt")


def accuracy(model: Model, simulations: int) -> float:
    """With no simulations, the network's policy chooses."""
    games, answers = zip(*map(str.split, HARD_POSITIONS.read_text().splitlines()), strict=True)
    positions = [GAME.position(moves=list(moves)) for moves in games]
    config = GumbelConfig(simulations=simulations)
    results = Searcher(GAME, model.evaluate).search(positions, config, range(len(positions)))
    hits = [result.action in best for result, best in zip(results, answers, strict=True)]
    return sum(hits) / len(hits)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.connect_four_strength", description=__doc__
    )
    parser.add_argument("--model", help="a file, or uniform; by default the bundled model")
    parser.add_argument("--simulations", type=int, nargs="+", default=[0, 32, 200])
    arguments = parser.parse_args()
    with contextlib.closing(load_model(GAME, arguments.model, precision="float32")) as model:
        for simulations in arguments.simulations:
            print(f"{model.version}, {simulations} simulations: {accuracy(model, simulations):.1%}")


if __name__ == "__main__":
    main()
