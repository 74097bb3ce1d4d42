"""Matches in any game, with their records, statistics and ratings."""

from leafpool_client.match.driver import Match
from leafpool_client.match.errors import MatchError
from leafpool_client.match.openings import Opening, random_openings, read_openings
from leafpool_client.match.players import Player, RandomPlayer, SearchPlayer
from leafpool_client.match.ratings import Rating, rate
from leafpool_client.match.records import Decision, GameRecord, read_records, write_record
from leafpool_client.match.statistics import Estimate, Summary, summarize
from leafpool_client.match.usi_player import UsiLimits, UsiPlayer

__all__ = [
    "Decision",
    "Estimate",
    "GameRecord",
    "Match",
    "MatchError",
    "Opening",
    "Player",
    "RandomPlayer",
    "Rating",
    "SearchPlayer",
    "Summary",
    "UsiLimits",
    "UsiPlayer",
    "random_openings",
    "rate",
    "read_openings",
    "read_records",
    "summarize",
    "write_record",
]
