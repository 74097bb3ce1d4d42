"""Plug-ins through the real server."""

import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import grpc
import psutil
import pytest

from leafpool_client import Client, InvalidArgumentError, NotFoundError, position, search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import Searcher, uniform
from leafpool_search.games import CABT_LIBRARY
from leafpool_search.games.cabt.battle import Battle, random_deck, start_of
from leafpool_search.games.cabt.library import open_library
from leafpool_search.games.cabt.options import indices_of
from leafpool_search.plugin import PluginGame
from support import cabt_stand_in as toy
from support.examples import example, finding_plug_ins
from support.server import ServerProcess, eventually

DEAL = list("14682379")
DUELS = example("prize_duel")


@pytest.mark.parametrize(
    ("rules", "moves"), [(DUELS.PrizeDuel, DEAL), (DUELS.OpenPrizeDuel, [])], ids=["flag", "entry"]
)
def test_a_plug_in_is_searched_as_the_library_would(client, rules, moves):
    game = PluginGame(rules())
    [expected] = Searcher(game, uniform).search([game.position(moves=moves)], seeds=[4])
    reply = client.search(game.name, moves=moves, seed=4)
    assert (reply.action, reply.policy) == (expected.action, expected.policy.tolist())
    assert reply.HasField("diagnostics") == game.hidden_information
    assert client.search(game.name, moves=moves, determinizations=2).stats.simulations == 16
    [evaluation] = client.evaluate([position(game.name, moves=moves)]).evaluations
    assert (evaluation.actions, evaluation.priors) == (list("1468"), [0.25] * 4)


def test_self_play_deals_and_plays_whole_games(client):
    request = pb.SelfPlayRequest(position=position("prize_duel:PrizeDuel"), seeds=range(4))
    games = list(client.self_play(request))
    assert len({tuple(game.position.moves[:8]) for game in games}) == 4
    for game in games:
        assert (game.position.game, game.outcome.rule) == ("prize_duel", "most_points")
        assert [decision.ply for decision in game.decisions] == list(range(8, 16))


def test_a_client_cannot_name_a_class_and_a_broken_entry_point_is_left_out(host, client):
    for name in ("support.faulty_games:DiceRace", "broken"):
        with pytest.raises(NotFoundError, match=r"prize_duel, race, cabt, open_prize_duel"):
            client.inspect(name)
    assert "the installed game broken is not served" in host.log


def test_a_crash_fails_one_item_of_a_batch(client):
    starts = ("", "crash play 2", "crash initial_state 0", "")
    first, crashed, unreadable, last = client.search_batch(
        search_request("race", start, seed=1) for start in starts
    )
    assert (crashed.code, unreadable.code) == (
        grpc.StatusCode.INTERNAL,
        grpc.StatusCode.INVALID_ARGUMENT,
    )
    assert "the game race crashed" in str(crashed)
    assert first.policy == last.policy == client.search("race", seed=1).policy


@pytest.mark.parametrize("method", ["initial_state", "play"])
def test_a_stuck_plug_in_holds_up_no_other_game(client, tmp_path, method):
    start, many = f"gate {method} 0 {tmp_path}", 40  # more than the threads of any shared pool
    with ThreadPoolExecutor(many) as pool:
        try:
            stuck = [pool.submit(client.search, "race", start) for _ in range(many - 1)]
            mixed = [search_request("prize_duel", moves=DEAL), search_request("race", start)]
            stuck.append(pool.submit(client.search_batch, mixed))
            eventually((tmp_path / "reached").exists)
            assert client.search("prize_duel", moves=DEAL, timeout=50).action
            assert client.search("connect_four", timeout=50).action
            with pytest.raises(InvalidArgumentError, match="must be of one game"):
                client.evaluate([position("connect_four"), position("race", start)], timeout=50)
            large = [position("connect_four", moves=list("123456" * 2))] * 2000
            assert len(client.evaluate(large, timeout=50).evaluations) == 2000
            assert not any(future.done() for future in stuck)
        finally:
            (tmp_path / "open").touch()
        assert all(future.result() for future in stuck)


def test_cabt_plays_a_whole_game_and_a_damaged_blob_fails_alone(client):
    battle = toy.Battle(random.Random(0))
    damaged = battle.observation | {"search_begin_input": "damaged"}
    requests = [
        search_request("cabt", start_of(each, battle.decks))
        for each in (damaged, battle.observation)
    ]
    refusal, reply = client.search_batch(requests)
    assert isinstance(refusal, InvalidArgumentError)
    assert "start: given this, the game cabt crashed" in str(refusal)
    assert reply.stats.simulations == 64
    while battle.observation["current"]["result"] < 0:
        reply = client.search(
            "cabt", start_of(battle.observation, battle.decks), determinizations=2
        )
        battle.select(indices_of(reply.action))


def test_cabt_searches_wait_for_their_turn_to_have_an_engine(host, client):
    battle, counts = toy.Battle(random.Random(0)), []
    start = start_of(battle.observation, battle.decks)
    requests = [search_request("cabt", start, determinizations=1)] * 30
    with ThreadPoolExecutor() as pool:
        replies, server = (
            pool.submit(client.search_batch, requests),
            psutil.Process(host.process.pid),
        )
        while not wait([replies], timeout=0.05).done:
            counts.append(len(server.children(recursive=True)) - len(server.children()))
    assert all(reply.action for reply in replies.result())
    assert 0 < max(counts) / 2 <= 512 // 16 * 0.7  # Each engine is a process and its fork.


@pytest.mark.skipif(not os.getenv(CABT_LIBRARY), reason=f"{CABT_LIBRARY} is not set")
def test_the_real_cabt_engine_outlives_damaged_blobs():
    library, rng = open_library(os.environ[CABT_LIBRARY]), random.Random(0)
    battle = Battle(library, [random_deck(library, rng)] * 2)
    battle.select([0])
    blob = battle.observation["search_begin_input"]
    requests = [
        search_request(
            "cabt", start_of(battle.observation | {"search_begin_input": each}, battle.decks)
        )
        for each in (blob[:40], blob, blob[:80], blob)
    ]
    with ServerProcess("--game", "cabt") as host, Client(host.address) as client:
        cut, first, longer, second = client.search_batch(requests)
    assert type(cut) is type(longer) is InvalidArgumentError
    assert first.stats.simulations == second.stats.simulations == 64


@pytest.mark.slow
def test_a_plug_in_cannot_take_another_games_name():
    impostor = ServerProcess("--game", "support.faulty_games:Impostor", env=finding_plug_ins())
    with pytest.raises(AssertionError, match="is called shogi, which is another"), impostor:
        pass


@pytest.mark.slow
def test_the_commands_play_train_and_serve_a_plug_in(tmp_path):
    def leafpool(*words):
        command = [sys.executable, "-m", "leafpool_server", *map(str, words)]
        ran = subprocess.run(
            command, env=finding_plug_ins(), capture_output=True, text=True, check=False
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    game, games, run = "prize_duel:PrizeDuel", tmp_path / "games", tmp_path / "run"
    leafpool("selfplay", game, "--games", 8, "--out", games)
    leafpool("train", game, games, "--out", run, "--rounds", 1, "--steps", 2, "--batch-size", 8)
    model = max(run.rglob("*.safetensors"))
    reply = leafpool("search", game, *DEAL, "--model", model, "--json")
    assert len(set(json.loads(reply)["priors"])) == 4
