"""Whole games of CABT through gRPC, against a simple player.

LEAFPOOL_CABT_LIBRARY names the engine. Both players have the same deck, and the seats alternate.
"""

import argparse
import collections
import json
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from benchmarks.server import serving
from leafpool_client import Client, ServiceError, search_request
from leafpool_client.match.statistics import score_estimate
from leafpool_search.games import CABT_LIBRARY
from leafpool_search.games.cabt.battle import Battle, random_deck, random_selection, start_of
from leafpool_search.games.cabt.decks import read_deck
from leafpool_search.games.cabt.library import open_library
from leafpool_search.games.cabt.memory import Memory
from leafpool_search.games.cabt.observation import PAYOFFS, PLAYING, Json
from leafpool_search.games.cabt.options import indices_of
from leafpool_search.games.cabt.progress import Progress

GAMES_AT_ONCE = 32
Opponent = Callable[[Json, random.Random], list[int]]
OPPONENTS: dict[str, Opponent] = {
    "first": lambda observation, _: list(range(observation["select"]["maxCount"])),
    "random": random_selection,
}


class Game:
    """A battle in which the search has `seat`."""

    def __init__(self, battle: Battle, seat: int) -> None:
        self.battle, self.seat, self.memory = battle, seat, Memory()

    def await_turn(self, opponent: Opponent, rng: random.Random) -> bool:
        """Play until the search has more than one option, and return whether the game goes on."""
        while (observation := self.battle.observation)["current"]["result"] == PLAYING:
            if observation["current"]["yourIndex"] != self.seat:
                self.battle.select(opponent(observation, rng))
                continue
            self.memory.observe(observation, self.battle.decks[self.seat])
            if len(observation["select"]["option"]) > (count := observation["select"]["minCount"]):
                return True
            self.battle.select(range(count))
        return False


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cabt_games", description=__doc__)
    parser.add_argument("--games", type=int, default=400)
    parser.add_argument("--opponent", choices=OPPONENTS, default="first", help="as Kaggle's")
    parser.add_argument("--deck", type=Path, help="a deck file; default: a random deck each game")
    parser.add_argument("--model", default="uniform")
    parser.add_argument("--progress", choices=list(Progress))
    parser.add_argument("--settings", type=yaml.safe_load, default={}, help="{name: value, ...}")
    parser.add_argument("--seed", type=int, default=0, help="the engine's own draws have none")
    arguments = parser.parse_args()
    if CABT_LIBRARY not in os.environ:
        parser.error(f"set {CABT_LIBRARY} to the path of the engine")
    flags = "--game", "cabt", "--model", f"cabt={arguments.model}"
    with serving(*flags) as address, Client(address) as client:
        payoffs, counts = play(client, arguments)
    rate, low, high = score_estimate([payoff == 1 for payoff in payoffs])
    print(f"{payoffs.count(1)} won, {payoffs.count(0)} drawn, {payoffs.count(-1)} lost")
    print(f"win rate {rate:.1%} (95%: {low:.1%} to {high:.1%})")
    print(json.dumps(counts))


def play(client: Client, arguments: Any) -> tuple[list[float | None], dict[str, int]]:
    """Return the search's payoffs, and counts. An action that the engine refuses ends the run."""
    library, rng = open_library(os.environ[CABT_LIBRARY]), random.Random(arguments.seed)
    opponent, payoffs, games = OPPONENTS[arguments.opponent], list[Any](), list[Game]()
    counts = collections.Counter({"searches": 0, "failed": 0, "with a marked refusal": 0})
    while len(payoffs) < arguments.games:
        while len(games) < min(GAMES_AT_ONCE, arguments.games - len(payoffs)):
            deck = read_deck(arguments.deck) if arguments.deck else random_deck(library, rng)
            games.append(Game(Battle(library, [deck, deck]), (len(payoffs) + len(games)) % 2))
        for game in [game for game in games if not game.await_turn(opponent, rng)]:
            payoff = PAYOFFS[game.battle.observation["current"]["result"]] or 0
            payoffs.append(-payoff if game.seat else payoff)
            games.remove(game)
            game.battle.close()
        requests = [
            search_request("cabt", _start(game, arguments.progress), **arguments.settings)
            for game in games
        ]
        for game, reply in zip(games, client.search_batch(requests), strict=True):
            counts["searches"] += 1
            if isinstance(reply, ServiceError):
                counts.update(["failed", str(reply)])
                game.battle.select(random_selection(game.battle.observation, rng))
            else:
                counts["with a marked refusal"] += reply.diagnostics.HasField("fallback_reason")
                game.battle.select(indices_of(reply.action))
    return payoffs, counts


def _start(game: Game, progress: str | None) -> str:
    battle = game.battle
    return start_of(battle.observation, battle.decks, memory=game.memory, progress=progress)


if __name__ == "__main__":
    main()
