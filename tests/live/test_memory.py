"""Observations count towards self-play's memory, and towards the size of what it sends."""

import collections

import numpy as np

from leafpool_search import ISMCTSConfig, uniform
from leafpool_search.algorithms import new_forest
from leafpool_search.core.referee import Opening
from leafpool_search.core.shares import LOAD
from leafpool_search.plugin import PluginGame
from leafpool_search.plugin.live_store import NewGame
from leafpool_search.selfplay import SelfPlay, SelfPlayJob
from support.live_games import TURNS, Guess, LiveGuess

GAMES, OBSERVATION_BYTES = 12, 2**17


class LongObservations(LiveGuess):
    def observation(self, reveal):
        return super().observation(reveal).ljust(OBSERVATION_BYTES)


class Wordy(Guess):
    def new_game(self, start, rng):
        return LongObservations(rng)


def test_observations_are_counted_sent_in_parts_and_freed():
    game, config = PluginGame(Wordy()), ISMCTSConfig(simulations=2)
    forest, sizes, held = new_forest(game, config, 2**30), [], []

    def on_games(job, games):
        sizes.append(sum(map(len, games.observations)))
        job.credit.release()

    def evaluate(wave):
        held.append(self_play.log.held_bytes)
        forest.deliver(wave, uniform(wave.leaves))

    opening = Opening("", (), game.position_of(game.first_observation(NewGame("", 0)).summary))
    job = SelfPlayJob([opening], config, TURNS, GAMES, collections.deque(range(GAMES)), on_games)
    (self_play := SelfPlay(forest, "uniform")).admit(job, 0)
    forest.survey(loads := np.zeros(1, LOAD))
    forest.start_queued(loads, np.array([2**30]))
    while not self_play.take_finished():
        if wave := forest.gather(256):
            evaluate(wave)
    assert sum(sizes) == GAMES * TURNS * OBSERVATION_BYTES
    assert max(sizes) < sum(sizes) / 2
    assert max(held) >= GAMES * (TURNS - 2) * OBSERVATION_BYTES
    assert self_play.log.held_bytes == 0
