"""An agent for Kaggle's CABT: one process, no server, and a time limit for each move.

It reads deck.csv beside this file, or else in the working folder. Lists that the opponent may have
go into a folder named opponents there, and a network from `leafpool train` is model.safetensors.
Both are optional.
LEAFPOOL_CABT_LIBRARY names the engine, which is otherwise that of kaggle_environments.
"""

import functools
import json
import os
from pathlib import Path

import msgspec

from leafpool_search import Analyst, Limits, uniform
from leafpool_search.games.cabt import Cabt, Memory, read_deck
from leafpool_search.games.cabt.decks import deck_files
from leafpool_search.games.cabt.options import indices_of
from leafpool_search.plugin import PluginGame

SECONDS = 0.5  # A move gets this long at most,
CLOCK_SHARE = 0.01  # and no more than this share of what is left on the agent's clock.


class Player:
    """It plays one game after another, and has a memory for each seat."""

    def __init__(self, rules: Cabt, folder: Path, seconds: float = SECONDS) -> None:
        self.deck, self._seconds = read_deck(folder / "deck.csv"), seconds
        self._memories = Memory(), Memory()
        others = deck_files([folder / "opponents"]) if (folder / "opponents").is_dir() else []
        self._guesses = list(map(read_deck, others)) or [self.deck]
        game, evaluator = PluginGame(rules), uniform
        if (checkpoint := folder / "model.safetensors").exists():
            from leafpool_server.models import load_model  # This imports torch.

            evaluator = load_model(game, str(checkpoint), device="cpu").evaluate
        self._analyst = Analyst(game, evaluator)

    def act(self, observation: dict) -> list[int]:
        if observation["select"] is None:  # An episode begins by asking for the deck.
            self._memories = Memory(), Memory()
            return self.deck
        memory = self._memories[observation["current"]["yourIndex"]]
        memory.observe(observation, self.deck)
        select = observation["select"]
        if len(select["option"]) == select["minCount"]:
            return list(range(select["minCount"]))
        start = {
            "observation": observation,
            "your_full_deck": self.deck,
            "opponent_prior_deck": self._guesses,
            "memory": msgspec.to_builtins(memory),
        }
        clock = max(0, observation.get("remainingOverageTime", float("inf")))
        limits = Limits(seconds=min(self._seconds, CLOCK_SHARE * clock))
        return indices_of(self._analyst.analyze(json.dumps(start), limits=limits).action)


@functools.cache
def _player() -> Player:
    if not (library := os.environ.get("LEAFPOOL_CABT_LIBRARY")):
        from kaggle_environments.envs.cabt.cg.sim import lib

        library = lib._name
    here = Path(agent.__code__.co_filename).parent  # Kaggle runs this file without `__file__`.
    return Player(Cabt(library, in_process=True), here if (here / "deck.csv").exists() else Path())


def agent(observation: dict) -> list[int]:
    """Kaggle calls the last function of the file."""
    return _player().act(observation)
