"""A user's compiled games, and the built-in ones that compile on first use, in a real server."""

import grpc
import numpy as np
import pytest

from leafpool_client import Client, ServiceError, position, search_request
from leafpool_client.match import Match, Opening, RandomPlayer
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import GumbelConfig, Searcher, load_game, playouts
from leafpool_search.compiled_game import CompiledGame
from support.commands import run
from support.examples import EXAMPLES, example, finding_plug_ins
from support.server import UNIFORM, ServerProcess

pytestmark = pytest.mark.slow
TARGET = "tic_tac_toe:TIC_TAC_TOE"


@pytest.fixture(scope="module")
def host():
    games = [TARGET, "support.compiled_games:TRAPPED", "support.compiled_games:GUESS"]
    games += ["support.compiled_games:NAMED_HEX", "support.compiled_games:ENDLESS"]
    with ServerProcess(
        *UNIFORM, *(f"--game={g}" for g in games), env=finding_plug_ins()
    ) as process:
        yield process


@pytest.fixture(scope="module")
def client(host):
    with Client(host.address) as client:
        yield client


def test_it_is_searched_with_playouts_as_the_library_would(client):
    game = CompiledGame(example("tic_tac_toe").TIC_TAC_TOE)
    searcher, opening = Searcher(game, playouts), game.position(moves="b2 a1")
    [expected] = searcher.search([opening], seeds=[4])
    reply = client.search("tic_tac_toe", moves=["b2", "a1"], seed=4)
    assert (reply.model_version, reply.q_values) == ("playouts", expected.q_values.tolist())
    assert client.search(TARGET, moves=["a1", "a2", "b1"], determinizations=40).action == "c1"

    [root] = searcher.search([opening], GumbelConfig(simulations=0), [0])
    [evaluation] = client.evaluate([position("tic_tac_toe", moves=["b2", "a1"])]).evaluations
    assert evaluation.value == root.root_v_hat != 0


def test_an_analysis_proves_the_draw(client):
    reply = client.search("tic_tac_toe", moves=["a1"], nodes=20_000, seed=0)
    assert reply.action == "b2"  # Every other reply loses.


def test_self_play_draws_chance_by_its_weights(client):
    request = pb.SelfPlayRequest(position=position("guess"), seeds=range(400))
    games = list(client.self_play(request))
    kings = [game.position.moves[0] == "K" for game in games]
    assert np.mean(kings) == pytest.approx(0.75, abs=0.07)
    for game, is_king in zip(games, kings, strict=True):
        assert (game.outcome.value == 1) == ((game.position.moves[1] == "high") == is_king)


def test_a_fault_fails_one_request_of_each_kind(client):
    requests = [search_request("trapped", start=start, seed=1) for start in ("0", "7", "0")]
    first, failed, last = client.search_batch(requests)
    assert first.q_values == last.q_values
    assert failed.code == grpc.StatusCode.INTERNAL
    assert "failed in play: IndexError" in str(failed)
    self_play = pb.SelfPlayRequest(position=position("trapped", "7"), seeds=[0])
    for call in (
        lambda: client.inspect("trapped", start="7", moves=["1", "1"]),
        lambda: client.evaluate([position("trapped", "7")]),
        lambda: list(client.self_play(self_play)),
    ):
        with pytest.raises(ServiceError, match="failed in play: IndexError"):
            call()
    assert client.search("trapped", seed=1).q_values == first.q_values


def test_an_endless_loop_fails_its_own_request(client):
    requests = [search_request("endless", start=start, seed=1) for start in ("0", "7", "0")]
    first, failed, last = client.search_batch(requests)
    assert first.q_values == last.q_values
    assert "failed in play: RuntimeError: a loop has not ended" in str(failed)
    with pytest.raises(ServiceError, match="a loop has not ended"):
        client.inspect("endless", start="7", moves=["1", "1"])


def test_a_built_in_game_is_served_unasked_unless_a_plug_in_has_its_name(client):
    assert client.inspect("hex").actions == ["1", "2", "3"]
    go = load_game("go_19x19")
    [expected] = Searcher(go, playouts).search([go.position()], GumbelConfig(simulations=2), [2])
    assert client.search(go.name, simulations=2, seed=2).q_values == expected.q_values.tolist()


@pytest.mark.slow
def test_a_bundled_network_that_was_not_asked_for_loads_at_its_first_request(server):
    def listed():
        return [(m.version, m.description) for m in client.list_models() if m.game == "othello"]

    with Client(server.address) as client:
        [(version, before)] = listed()
        assert client.search("othello").model_version == version
        [(_, after)] = listed()
    assert version.startswith("othello@")
    assert "first request" in before
    assert "resnet" in after


def test_long_games_of_go_are_scored_and_not_called_draws(client):
    request = pb.SelfPlayRequest(position=position("go_19x19"), seeds=[0])
    request.config.gumbel.simulations = 0
    [game] = client.self_play(request)
    assert (game.max_moves, game.outcome.HasField("winner")) == (722, True)

    match = Match(client, "go_19x19", RandomPlayer(), RandomPlayer(), [Opening()])
    records = list(match.play())
    assert max(len(record["moves"]) for record in records) > 512
    assert None not in [record["winner"] for record in records]


def test_a_game_that_cannot_be_compiled_stops_the_start():
    flags = ("--game=support.compiled_games:MISTYPED",)
    refusal = pytest.raises(AssertionError, match=r"(?s)the server has ended.*totl")
    with refusal, ServerProcess(*flags, env=finding_plug_ins()):
        pass


def test_it_is_played_learned_and_matched_from_its_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    games, out = tmp_path / "games", tmp_path / "run"
    assert run("selfplay", TARGET, "--games", 64, "--out", games).exit_code == 0
    assert run("train", TARGET, games, "--out", out, "--steps", 20).exit_code == 0
    [model] = out.glob("*.safetensors")
    assert run("match", TARGET, f"model={model}", "random", "--games", 2).exit_code == 0
