"""The columns of self-play say what the plain replies say, on any number of threads."""

import pytest

from leafpool_client import Client, InvalidArgumentError, ServiceError, position
from leafpool_client.selfplay import read_batch
from leafpool_client.v1 import leafpool_pb2 as pb
from support.examples import finding_plug_ins
from support.game_columns import game_columns
from support.growth import FULL_HANDS
from support.server import UNIFORM, ServerProcess

CAN_DECLARE = "+R+R+B+BKGGGG/SSSS5/9/9/9/9/9/9/4k4 b 6P 1"
ISMCTS = {"ismcts": {"simulations": 16}}
CASES = {
    "connect_four": (position("connect_four", moves="4 4"), {}),
    "policy_only": (position("connect_four"), {"gumbel": {"policy_only": True}}),
    "ismcts": (position("connect_four"), ISMCTS),
    "leduc_poker": (position("leduc_poker"), {}),
    "mate": (position("shogi", FULL_HANDS), {"gumbel": {"simulations": 4}}),
    "ismcts mate": (position("shogi", "4k4/9/9/4P4/9/9/9/9/4K4 b 2R4G 1"), ISMCTS),
    "declaration": (position("shogi", CAN_DECLARE), {}),
    "plug-in": (position("prize_duel"), ISMCTS),
}


@pytest.fixture(scope="module")
def threaded():
    games = ("--game", "prize_duel:PrizeDuel", "--game", "support.faulty_games:Race")
    flags = (*UNIFORM, *games, "--search-threads", 2, "--cache-mb", 0)  # The cache changes stats.
    with ServerProcess(*flags, env=finding_plug_ins()) as host, Client(host.address) as client:
        yield client


def request(where, config=None, **fields):
    return pb.SelfPlayRequest(
        position=where, config=config, seeds=range(12), max_moves=60, **fields
    )


def plain(client, *arguments):
    return sorted(client.self_play(request(*arguments)), key=lambda game: game.seed)


@pytest.mark.parametrize("case", CASES)
def test_columns_equal_the_plain_replies(threaded, case):
    where, config = CASES[case]
    games = plain(threaded, where, config)
    expected = game_columns(games, where.moves)
    replies = threaded.self_play(request(where, config, columns=True, parallel_games=5))
    batches = [read_batch(reply).rows for reply in replies]
    assert {batch.schema for batch in batches} == {expected.schema}
    rows = [row for batch in batches for row in batch.to_pylist()]
    assert sorted(rows, key=lambda row: row["seed"]) == expected.to_pylist()
    if where.game == "shogi":
        assert any(not game.decisions[-1].search.priors for game in games), "there is no shortcut"


@pytest.mark.parametrize("case", ["connect_four", "leduc_poker", "mate"])
def test_another_server_plays_the_same_games(client, threaded, case):
    here, there = (plain(each, *CASES[case]) for each in (client, threaded))
    assert [game.position for game in here] == [game.position for game in there]


@pytest.mark.parametrize("fault", ["raise play 3", "crash play 3", "raise encode 3"])
@pytest.mark.slow
def test_a_failing_plug_in_fails_only_that_call(threaded, fault):
    expected = [game.position for game in plain(threaded, position("race"))]
    beside = threaded.self_play(request(position("race"), parallel_games=2))
    games = [next(beside)]
    with pytest.raises(ServiceError, match="race"):
        plain(threaded, position("race", fault))
    games = sorted([*games, *beside], key=lambda game: game.seed)
    assert [game.position for game in games] == expected


@pytest.mark.parametrize("moves", ["Kh ?", "? Kh call", "Kh ? call call", "?"])
def test_an_opening_with_an_unknown_card_is_refused(threaded, moves):
    with pytest.raises(InvalidArgumentError, match=r"'\?' must be spelled out, since self-play"):
        plain(threaded, position("leduc_poker", moves=moves))
