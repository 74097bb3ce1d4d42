"""`SelfPlay` and `Play` for games that cannot be replayed from their moves."""

import asyncio
import collections
import json
import os
import signal

import grpc
import pytest

from leafpool_client import (
    AsyncClient,
    Client,
    GameOverError,
    InvalidArgumentError,
    ServiceError,
    UnavailableError,
    match,
    search_config,
)
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import InvalidInputError
from leafpool_search.plugin import PluginGame
from leafpool_search.plugin.live_store import NewGame
from support import live_games
from support.examples import finding_plug_ins
from support.live_games import MOST_POINTS, TURNS
from support.server import ServerProcess, eventually


def request(game="guess", start="", games=4, play=None, max_moves=None, **options):
    return pb.SelfPlayRequest(
        position=pb.Position(game=game, start=start),
        config=search_config(simulations=16, **options),
        seeds=range(games),
        play=play,
        max_moves=max_moves,
    )


def events(log):
    return [line.split() for line in log.read_text().splitlines()]


def open_games(log):
    """Count the games that each process has opened and not closed."""
    counts = collections.Counter()
    for event, pid in events(log):
        counts[int(pid)] += 1 if event == "open" else -1
    return +counts


def assert_whole(game):
    """With the secrets in the observations, each must follow from the one before and its move."""
    assert [each.ply for each in game.decisions] == list(range(TURNS))
    lead = 0
    for decision, move in zip(game.decisions, game.position.moves, strict=True):
        turn = live_games.Turn(**json.loads(decision.observation))
        assert (turn.turn, turn.lead, turn.suit) == (decision.ply, lead, "♠" * (decision.ply + 1))
        assert (decision.mover, decision.search.action) == (decision.ply % 2, move)
        lead = turn.after(int(move)).lead
    assert game.lead == pytest.approx(lead / MOST_POINTS)
    assert game.outcome.value == (lead > 0) - (lead < 0)


def test_each_decision_has_the_observation_that_was_searched(client, tmp_path):
    start = json.dumps({"log": str(log := tmp_path / "log")})
    games = list(client.self_play(request(start=start, games=6, fixed_hidden=True)))
    assert sorted(game.seed for game in games) == list(range(6))
    for game in games:
        assert_whole(game)
        assert game.position.start == start
    assert not open_games(log)


def test_only_the_oracle_is_told_what_is_hidden(client):
    decisions = [each for game in client.self_play(request()) for each in game.decisions]
    assert [json.loads(each.observation)["secret"] for each in decisions] == [None] * 4 * TURNS


def test_random_moves_fast_searches_and_the_move_limit(client):
    play = pb.PlayConfig(opening_plies=2, full_search_share=0.5)
    games = list(client.self_play(request(games=8, play=play, max_moves=4)))
    assert {(game.outcome.rule, len(game.position.moves)) for game in games} == {("move_limit", 4)}
    decisions = [each for game in games for each in game.decisions]
    assert 0 < len(decisions) < 8 * 4
    assert all(json.loads(each.observation)["turn"] == each.ply for each in decisions)


@pytest.mark.parametrize(
    ("position", "message"),
    [
        ({"game": "guess", "start": '{"deck": 1}'}, "position.start: it has deck"),
        ({"game": "guess", "start": '{"crash_at": 0}'}, "start: given this, the game guess exited"),
        ({"game": "guess", "moves": ["1"]}, "position.moves: guess cannot be replayed"),
        ({"game": "dice"}, "need its `new_game`, or a `notation`"),
    ],
)
def test_a_game_that_cannot_begin_is_refused(client, position, message):
    with pytest.raises(InvalidArgumentError, match=message):
        list(client.self_play(pb.SelfPlayRequest(position=position, seeds=[0])))


def test_a_crash_fails_its_own_call_and_other_games_begin_again(client, host, tmp_path):
    start = json.dumps({"log": str(log := tmp_path / "log")})
    endless = request(start=start, games=100_000, fixed_hidden=True)
    endless.parallel_games = 8
    games = client.self_play(endless)
    played = [next(games)]
    with pytest.raises(ServiceError, match="the game guess exited with status 3") as failure:
        list(client.self_play(request(start='{"crash_at": 1}', games=1)))
    assert failure.value.code == grpc.StatusCode.INTERNAL
    begun = set(range(len(events(log))))
    while not begun <= {game.seed for game in played}:
        played.append(next(games))
    games.close()
    assert "again: the game was lost when its worker ended" in host.log
    assert len({game.seed for game in played}) == len(played)
    for game in played:
        assert_whole(game)


@pytest.mark.parametrize("method", ["play", "determinize"])
def test_a_game_that_fails_once_begins_again(client, tmp_path, method):
    (fault := tmp_path / "fault").write_text(method)
    start = json.dumps({"log": str(log := tmp_path / "log"), "fault": str(fault)})
    games = list(client.self_play(request(start=start)))
    assert not fault.exists()
    assert sorted(game.seed for game in games) == list(range(4))
    assert [len(game.decisions) for game in games] == [TURNS] * 4
    assert len(events(log)) == 2 * (1 + 4 + 1)  # The request's start is checked with one game.
    assert not open_games(log)


def test_a_cancelled_call_closes_its_games(client, tmp_path):
    start = json.dumps({"log": str(log := tmp_path / "log")})
    endless = request(start=start, games=100_000)
    endless.parallel_games = 4
    games = client.self_play(endless)
    next(games)
    games.close()
    with client.play("guess", start):
        assert open_games(log)
    eventually(lambda: not open_games(log))


def test_a_hosted_game_shows_each_player_what_it_may_see(client):
    assert client.describe("guess").live
    with client.play("guess", seed=5, reveal_to=[1]) as game, client.play("guess", seed=5) as twin:
        assert game.now.observation == twin.now.observation
        for turn in range(TURNS):
            seen = json.loads(game.now.observation)
            assert (seen["turn"], seen["secret"] is None) == (turn, turn % 2 == 0)
            assert game.now.state.mover == turn % 2
            game.play(game.now.state.actions[0])
        assert game.now.state.HasField("outcome")
        assert game.now.lead == pytest.approx(
            json.loads(game.now.observation)["lead"] / MOST_POINTS
        )
        with pytest.raises(GameOverError):
            game.play("0")
        with pytest.raises(InvalidArgumentError, match="move: '9' is not one of the legal moves"):
            twin.play("9")


def test_the_async_client_plays_a_hosted_game(host):
    async def play():
        async with AsyncClient(host.address) as client:
            assert (await client.describe("notated_dice")).live
            async with client.play("notated_dice") as game:
                while game.now.state.actions:
                    await game.play("up")
            assert game.now.state.outcome.winner == 0
            assert game.now.observation.startswith(f"{TURNS} ")
            with pytest.raises(InvalidArgumentError, match="is replayed from moves"):
                async with client.play("dice_from_start"):
                    pass

    asyncio.run(play())


def test_a_match_begins_a_lost_game_again(client, tmp_path):
    start = json.dumps({"log": str(log := tmp_path / "log")})

    class Killer(match.RandomPlayer):
        kills = 1

        def seat(self, luck):
            if self.kills:
                self.kills -= 1
                os.kill(int(events(log)[-1][1]), signal.SIGKILL)
            return super().seat(luck)

    with client.play("guess", start) as bystander:
        players = Killer(), match.RandomPlayer()
        records = list(match.Match(client, "guess", *players, [match.Opening(start)]).play(1))
        with pytest.raises(UnavailableError, match="the game was lost"):
            bystander.play("0")
    assert [len(record["decisions"]) for record in records] == [TURNS, TURNS]
    first, second = (record["decisions"][0]["observation"] for record in records)
    assert first == second


@pytest.mark.parametrize(
    ("rules", "is_live"),
    [("Guess", True), ("Dice", True), ("LoadedDice", True), ("FixedDice", False)],
)
def test_loading_finds_randomness_of_a_games_own(rules, is_live):
    assert PluginGame(getattr(live_games, rules)()).is_live == is_live


def test_a_notation_that_is_not_read_back_is_refused():
    game = PluginGame(live_games.DisplayedDice())
    game.advance_live({0: NewGame("", 0)})
    assert isinstance(error := game.advance_live({0: "up"})[0], InvalidInputError)
    assert "a `notation` that its `initial_state` reads back" in str(error)


def test_randomness_that_loading_missed_is_refused_when_a_game_ends(client):
    assert not client.describe("dice_from_start").live
    with pytest.raises(InvalidArgumentError, match="need its `new_game`"):
        list(client.self_play(request("dice_from_start", "0", games=16)))


def test_a_stopping_server_waits_for_no_move():
    flags = ("--game", "support.live_games:Guess", "--grace-seconds", 280)
    with ServerProcess(*flags, env=finding_plug_ins()) as server, Client(server.address) as client:
        with client.play("guess") as game:
            server.process.terminate()
            assert server.process.wait() == 0
            with pytest.raises(UnavailableError, match="the server is stopping"):
                game.play("0")
        assert "Traceback" not in server.log
