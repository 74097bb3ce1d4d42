"""Whole games of CABT through gRPC, against a player who selects at random.

LEAFPOOL_CABT_LIBRARY names the engine. Both players have the same deck, and the seats alternate.
"""

import argparse
import json
import os
import random
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.server import serving
from leafpool_client import Client, ServiceError, search_request
from leafpool_client.match.statistics import score_estimate
from leafpool_search.games import CABT_LIBRARY
from leafpool_search.games.cabt.battle import Battle, random_deck, random_selection, start_of
from leafpool_search.games.cabt.library import open_library
from leafpool_search.games.cabt.observation import PAYOFFS, PLAYING
from leafpool_search.games.cabt.options import indices_of


@dataclass
class Work:
    searches: int = 0
    simulations: int = 0
    fallbacks: int = 0
    seconds: float = 0.0


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cabt_games", description=__doc__)
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--deck", type=Path, help="a JSON list of ids; default: random each game")
    parser.add_argument("--model", default="uniform")
    parser.add_argument("--seed", type=int, default=0, help="the engine's own draws have none")
    arguments = parser.parse_args()
    if CABT_LIBRARY not in os.environ:
        parser.error(f"set {CABT_LIBRARY} to the path of the engine")
    library, rng = open_library(os.environ[CABT_LIBRARY]), random.Random(arguments.seed)
    given = arguments.deck and json.loads(arguments.deck.read_text())
    decks = [given or random_deck(library, rng) for _ in range(arguments.games)]
    battles = [Battle(library, [deck, deck]) for deck in decks]

    flags = "--game", "cabt", "--model", f"cabt={arguments.model}"
    with serving(*flags) as address, Client(address) as client:
        work = play(client, battles, rng)
    payoffs = [
        (-1) ** number * PAYOFFS[battle.observation["current"]["result"]]
        for number, battle in enumerate(battles)
    ]
    rate, low, high = score_estimate([payoff == 1 for payoff in payoffs])
    print(f"{payoffs.count(1)} won, {payoffs.count(0)} drawn, {payoffs.count(-1)} lost")
    print(f"win rate {rate:.0%} (95%: {low:.0%} to {high:.0%})")
    print(f"{work.searches} searches, no illegal action, {work.fallbacks} marked fallbacks")
    print(f"{work.simulations / work.seconds:,.0f} simulations/s")


def play(client: Client, battles: list[Battle], rng: random.Random) -> Work:
    """Play all to their ends. The engine's refusal of an action ends the run with an error."""
    work = Work()
    while waiting := [
        battle for number, battle in enumerate(battles) if _await_turn(battle, number % 2, rng)
    ]:
        requests = [
            search_request(
                "cabt",
                start_of(battle.observation, battle.decks),
                seed=rng.getrandbits(63),
                gumbel_fallback_policy="marked_fallback",
            )
            for battle in waiting
        ]
        began = time.perf_counter()
        replies = client.search_batch(requests)
        work.seconds += time.perf_counter() - began
        for battle, reply in zip(waiting, replies, strict=True):
            if isinstance(reply, ServiceError):
                raise reply
            battle.select(indices_of(reply.action))
            work.searches += 1
            work.simulations += reply.stats.simulations
            work.fallbacks += reply.diagnostics.HasField("fallback_reason")
    return work


def _await_turn(battle: Battle, seat: int, rng: random.Random) -> bool:
    """Let the random player move. Returns whether the game goes on."""
    while (current := battle.observation["current"])["result"] == PLAYING:
        if current["yourIndex"] == seat:
            return True
        battle.select(random_selection(battle.observation, rng))
    return False


if __name__ == "__main__":
    main()
