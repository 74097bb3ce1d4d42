"""Random openings, temperature, resignation, fast searches and start positions."""

import collections

import pytest

from leafpool_client import InvalidArgumentError, ServiceError, position
from leafpool_client.v1 import leafpool_pb2 as pb

OFF = {"opening_plies": 0, "temperature": 0, "resign_below": -1, "full_search_share": 1}
QUIET = {"gumbel": {"simulations": 8, "gumbel_scale": 0, "random_symmetry": False}}
DOOMED = position("connect_four", moves="3 3 4 4 5")  # The second player cannot block both ends.


def play(client, where="connect_four", games=30, config=QUIET, request=None, **settings):
    request = pb.SelfPlayRequest(
        position=position(where) if isinstance(where, str) else where,
        seeds=range(games),
        config=config,
        play=OFF | settings,
        **request or {},
    )
    return sorted(client.self_play(request), key=lambda game: game.seed)


def searched_again(client, game, ply, seed, **options):
    where = game.position
    return client.search(where.game, where.start, where.moves[:ply], seed=seed, **options)


@pytest.mark.parametrize(("name", "deals"), [("connect_four", 0), ("shogi", 0), ("leduc_poker", 2)])
def test_a_game_begins_with_none_to_so_many_random_moves(client, name, deals):
    games = play(client, name, config={}, request={"max_moves": 6}, opening_plies=1)
    assert {game.decisions[0].ply for game in games} == {deals, deals + 1}
    assert len({game.position.moves[deals] for game in games if game.decisions[0].ply > deals}) > 1


@pytest.mark.parametrize("where", [DOOMED, "leduc_poker"], ids=["connect_four", "leduc_poker"])
def test_a_random_opening_leaves_something_to_search(client, where):
    for game in play(client, where, config={}, opening_plies=200):
        assert game.decisions
        end = client.inspect(game.position.game, moves=game.position.moves)
        assert end.outcome.rule == game.outcome.rule


def test_the_temperature_follows_its_schedule(client):
    games = play(client, config={"puct": {"simulations": 16}}, temperature=1, temperature_moves=4)
    others = collections.Counter()
    for game in games:
        for each in game.decisions:
            move, search = game.position.moves[each.ply], each.search
            assert search.policy[search.actions[:].index(move)] > 0
            others[each.ply] += move != search.action
    assert set(+others) == {0, 1, 2, 3}


def test_a_move_is_drawn_from_a_power_of_the_policy(client):
    config = {"puct": {"simulations": 200, "dirichlet_fraction": 0, "random_symmetry": False}}
    where, hot = position("connect_four", moves="1 2 1 2 1"), {"final_temperature": 3}
    games = play(client, where, 400, config, {"max_moves": 1}, temperature_moves=0, **hot)
    search = games[0].decisions[0].search
    weights = [share ** (1 / 3) for share in search.policy]
    drawn = collections.Counter(game.position.moves[-1] for game in games)
    shares = [drawn[action] / len(games) for action in search.actions]
    assert shares == pytest.approx([each / sum(weights) for each in weights], abs=0.07)


def test_a_lost_player_resigns_unless_the_game_is_played_out(client):
    config = {"gumbel": {"simulations": 200}}
    games = play(client, DOOMED, config=config, resign_below=-0.1, played_out_share=0.5)
    resigned = [game for game in games if game.outcome.rule == "resignation"]
    assert 5 < len(resigned) < 25
    for game in games:
        assert (game.outcome.winner, game.outcome.value) == (0, 1)
        if game in resigned:
            assert (game.position, game.HasField("would_resign")) == (DOOMED, False)
        else:
            assert game.would_resign == 1
            assert game.decisions[0].search.root_value < -0.1


@pytest.mark.parametrize("algorithm", ["gumbel", "puct", "ismcts"])
def test_only_full_searches_are_decisions(client, algorithm):
    config = {algorithm: {"simulations": 16}}
    games = play(client, config=config, full_search_share=0.25, fast_simulations=2)
    decisions = [each for game in games for each in game.decisions]
    assert {each.search.stats.simulations for each in decisions} == {16}
    assert 0.15 < len(decisions) / sum(len(game.position.moves) for game in games) < 0.35


def test_the_other_moves_get_a_fast_search_without_noise(client):
    config = {"gumbel": {"simulations": 16, "c_scale": 1, "random_symmetry": False}}
    (game,) = play(client, games=1, config=config, full_search_share=1e-9, fast_simulations=4)
    assert not game.decisions
    for ply, move in enumerate(game.position.moves):
        assert searched_again(client, game, ply, 0, simulations=4, c_scale=1).action == move


def test_a_seed_picks_a_start_and_decides_all_lots(client):
    starts = [pb.Position(moves=moves) for moves in ("1", "22", "333")]
    lots = {"opening_plies": 2, "temperature": 1, "resign_below": -0.3, "full_search_share": 0.7}
    together, in_turn = (
        play(client, request={"starts": starts, "parallel_games": count}, **lots)
        for count in (30, 1)
    )
    assert [game.position for game in together] == [game.position for game in in_turn]
    assert {game.position.moves[0] for game in together} == {"1", "2", "3"}
    for game in together:
        count = int(game.position.moves[0])
        assert game.position.moves[:count] == [str(count)] * count
        assert all(each.ply >= count for each in game.decisions)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"opening_plies": -1}, "play.opening_plies: -1 is not between"),
        ({"temperature": float("nan")}, "play.temperature: nan"),
        ({"resign_below": 0.9}, "play.resign_below: 0.9 is not between -1 and 0"),
        ({"full_search_share": 0}, "no game would have a decision"),
        ({"full_search_share": 0.5, "fast_simulations": 9}, "9 is over the 8 of a full search"),
    ],
)
def test_a_bad_setting_is_named(client, settings, message):
    with pytest.raises(InvalidArgumentError, match=message):
        play(client, **settings)


@pytest.mark.parametrize(
    ("where", "start", "message"),
    [
        ("connect_four", {"moves": "8"}, r"starts\[1\]: .*'8'"),
        ("connect_four", {"moves": "1212121"}, r"starts\[1\]: the game is over"),
        ("connect_four", {"game": "shogi"}, r"starts\[1\]: game: 'shogi'"),
        ("leduc_poker", {"moves": ["Kh", "?"]}, r"starts\[1\]: .*spelled out"),
        (DOOMED, {}, "with starts, it gives only the game"),
    ],
)
def test_a_bad_start_is_named(client, where, start, message):
    with pytest.raises(ServiceError, match=message):
        play(client, where, config={}, request={"starts": [{}, start]})
