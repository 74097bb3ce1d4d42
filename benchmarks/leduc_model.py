"""How exploitable a network and its searches are in Leduc, measured as in `leduc_strength`."""

import argparse
import contextlib

import numpy as np

from benchmarks import leduc_strength as leduc
from benchmarks.leduc_equilibrium import distilled
from leafpool_search import (
    Evaluator,
    ISMCTSConfig,
    default_config,
    from_network,
    load_game,
    uniform,
)
from leafpool_search.core.config import SearchConfig
from leafpool_server.models import load_model

GAME = load_game("leduc_poker")


def network_policy(evaluator: Evaluator) -> leduc.Policy:
    """The priors, with no search."""
    leaves = GAME.leaves([GAME.position(moves=moves) for _, moves in leduc.SETS.values()])
    weights = np.zeros((len(leaves), GAME.logit_count))
    weights[leaves.action_rows(), leaves.actions] = np.exp(evaluator(leaves).logits)
    return leduc.as_policy(weights / weights.sum(1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.leduc_model", description=__doc__)
    parser.add_argument(
        "--model", help="a file, uniform or equilibrium; by default the bundled one"
    )
    parser.add_argument("--searches", type=int, default=32, help="of each information set")
    parser.add_argument("--moves", action="store_true", help="count moves, not policies")
    arguments = parser.parse_args()

    def searching(
        config: SearchConfig, evaluator: Evaluator, by_policy: bool
    ) -> list[leduc.Policy]:
        return [
            leduc.leafpool_policy(config, arguments.searches, repeat, evaluator, by_policy)
            for repeat in range(leduc.REPEATS)
        ]

    with contextlib.ExitStack() as stack:
        if arguments.model == "equilibrium":
            evaluator = from_network(distilled())
        else:
            model = load_model(GAME, arguments.model)
            evaluator = stack.enter_context(contextlib.closing(model)).evaluate
        players = {
            "the network alone": [network_policy(evaluator)] * leduc.REPEATS,
            "mirror descent": searching(default_config(GAME), evaluator, not arguments.moves),
            "halving": searching(ISMCTSConfig(), evaluator, False),
        }
    opponents = [network_policy(uniform)] * leduc.REPEATS, players["halving"]
    print(f"{'chips a hand':20}{'exploitability':18}{'against random':18}against halving")
    for name, policies in players.items():
        figures = [map(leduc.exploitability, policies)]
        figures += [map(leduc.winnings, policies, theirs) for theirs in opponents]
        print(f"{name:20}" + "".join(f"{leduc.interval(list(each)):18}" for each in figures))


if __name__ == "__main__":
    main()
