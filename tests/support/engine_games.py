"""Self-play on an engine in this process, and a check of its games against lone searches."""

import collections
import random

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import CHANCE, Searcher
from leafpool_search.core.referee import Opening
from leafpool_search.selfplay import PlayConfig, SelfPlayJob
from leafpool_server.rpc.game_replies import game_replies
from support.hashed_model import hashed


def self_play_job(game, config, seeds, max_moves, parallel_games, start="", **play):
    """Return a job whose `games` gets a plain reply for each game that ends."""

    def on_games(job, games):
        job.games += game_replies(games, pb.SelfPlayResponse())
        job.credit.release()

    opening = Opening(start, (), game.position(start))
    job = SelfPlayJob(
        [opening],
        config,
        max_moves,
        parallel_games,
        collections.deque(seeds),
        on_games,
        PlayConfig(**play),
    )
    job.games = []
    return job


def assert_played_as_alone(game, config, record):
    """Each move must follow from the game's seed and from the version that the record names."""
    dice, decisions, moves = random.Random(record.seed), iter(record.decisions), []
    searchers = {}
    for move in record.position.moves:
        position = game.position(record.position.start, moves)
        if position.mover == CHANCE:
            odds = game.chance_outcomes(position)
            assert [move] == dice.choices(list(odds), list(odds.values()))
        else:
            search = next(decisions).search
            if (version := search.model_version) not in searchers:
                searchers[version] = Searcher(game, hashed(version))
            (alone,) = searchers[version].search([position], config, [dice.getrandbits(63)])
            assert (move, search.seed) == (alone.action, alone.seed)
            assert (search.visits, search.policy) == (alone.visits.tolist(), alone.policy.tolist())
        moves.append(move)
    assert next(decisions, None) is None
