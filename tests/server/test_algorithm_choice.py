"""Without `algorithm`, the server runs the search that suits the game, through every interface."""

import asyncio
import json

import pytest

from leafpool_client import AsyncClient, ServiceError, search_request
from leafpool_client.selfplay import make_recipe, open_run, play
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import ISMCTSConfig
from support.commands import assert_fails_in_one_line, run
from support.selfplay import games_in, played, refusal

LEDUC = {"game": "leduc_poker", "moves": "Kh ?"}
CONNECT_FOUR = {"game": "connect_four"}
ADVICE = r'c_puct: not a setting of gumbel search, .*pass algorithm="ismcts"'
SMALL_TRAINING = ("--steps", 2, "--games", 6, "--device", "cpu")


def outcome(reply):
    return reply.visits, reply.policy, reply.diagnostics


def spent(reply):
    return sum(reply.visits), reply.stats.simulations, reply.stop_reason


def begin_as_the_first_release_did(client, folder, **settings):
    """Store one game of ISMCTS in a folder whose settings name no algorithm."""
    recipe = make_recipe({"game": "connect_four", "c_puct": "1.5", **settings})
    recipe.request.config.auto_algorithm = False
    recipe.request.ClearField("model")
    with open_run(folder, recipe.experiment) as shards:
        shards.store(play({"server": client}, recipe.request, [0], 0), 1, 60)


@pytest.mark.parametrize(("where", "algorithm"), [(LEDUC, "ismcts"), (CONNECT_FOUR, "gumbel")])
@pytest.mark.parametrize(
    "setting",
    [
        {"max_depth": 10},
        {"max_depth": 1},
        {"leaf_batch": 4},
        {"simulations": 200},
        {"gumbel_scale": 0},
        {"virtual_loss": 0.5},
    ],
    ids=str,
)
def test_a_setting_of_both_searches_goes_to_the_game_s_own(client, where, algorithm, setting):
    reply = client.search(**where, seed=1, **setting)
    assert reply.HasField("diagnostics") == (algorithm == "ismcts")
    assert outcome(reply) == outcome(client.search(**where, seed=1, algorithm=algorithm, **setting))


@pytest.mark.parametrize("simulations", [1, 7, 50, 200, 1009])
@pytest.mark.parametrize(
    "others", [{}, {"determinizations": 3}, {"root_selection": "visit"}, {"seconds": 100}], ids=str
)
def test_ismcts_spends_exactly_its_simulations(client, simulations, others):
    reply = client.search(**LEDUC, simulations=simulations, **others)
    assert spent(reply) == (simulations, simulations, pb.STOP_REASON_BUDGET_SPENT)


def test_a_node_limit_cuts_simulations_short(client):
    reply = client.search(**LEDUC, simulations=200, nodes=50)
    assert spent(reply) == (50, 50, pb.STOP_REASON_NODE_LIMIT)


def test_the_worlds_follow_the_budget(client):
    budgets = {1: 1, 7: 7, 50: 8, 200: 25, 1_000_000: 4096}
    assert {n: ISMCTSConfig(simulations=n).worlds for n in budgets} == budgets
    halving = {**LEDUC, "seed": 1, "root_selection": "gumbel_sequential_halving"}
    by_world = client.search(**halving, determinizations=25)
    assert outcome(client.search(**halving, simulations=200)) == outcome(by_world)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({**CONNECT_FOUR, "c_puct": 1.5}, ADVICE),
        ({**CONNECT_FOUR, "c_puct": 1.5, "simulations": 8}, ADVICE),
        ({**LEDUC, "c_scale": 1}, "c_scale: not a setting of ismcts search, .* suits this game$"),
        ({**LEDUC, "simulations": 8, "algorithm": "gumbel"}, "use ismcts"),
        ({**LEDUC, "simulations": 0}, "simulations: 0 is not between 1 and"),
        (
            {**LEDUC, "simulations": 64, "simulations_per_determinization": 8},
            "simulations: give this or simulations_per_determinization, not both",
        ),
    ],
)
def test_a_setting_that_does_not_fit_is_named(client, options, message):
    with pytest.raises(ServiceError, match=message) as refused:
        client.search(**options)
    assert refused.value.code.name == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    "asking",
    [
        {"algorithm": "ismcts"},
        {"determinizations": 2},
        {"simulations_per_determinization": 2},
        {"root_selection": "visit"},
    ],
    ids=str,
)
def test_ismcts_runs_on_any_game_when_it_is_asked_for(client, asking):
    assert client.search(**CONNECT_FOUR, c_puct=1.5, **asking).HasField("diagnostics")


def test_each_item_of_a_batch_gets_its_own_search(client):
    requests = [search_request(**where, simulations=50) for where in (LEDUC, CONNECT_FOUR)]
    *replies, error = client.search_batch([*requests, search_request("shogi", c_puct=1)])
    assert [sum(reply.visits) for reply in replies] == [50, 50]
    assert [reply.HasField("diagnostics") for reply in replies] == [True, False]
    assert 'algorithm="ismcts"' in str(error)


def test_analyze_and_the_async_client(client, server):
    async def ask():
        async with AsyncClient(server.address) as other:
            async with other.analyze(**LEDUC, simulations=301) as analysis:
                analyzed = await analysis.result()
            return analyzed, await other.search(**LEDUC, simulations=301)

    with client.analyze(**LEDUC, simulations=301) as analysis:
        replies = (analysis.result(), *asyncio.run(ask()))
    assert set(map(spent, replies)) == {(301, 301, pb.STOP_REASON_BUDGET_SPENT)}


def test_the_commands_search_and_match(server):
    there = "--json", "--server", server.address
    reply = json.loads(run("search", "leduc_poker", "Kh ?", "--simulations=50", *there).stdout)
    assert sum(reply["visits"]) == 50
    assert_fails_in_one_line(run("search", "connect_four", "--c-puct=1.5", *there), "c_puct: not a")
    match = run("match", "leduc_poker", "simulations=7,max_depth=3", "default", "--games=2", *there)
    assert json.loads(match.stdout)["games"] == 2
    match = run("match", "connect_four", "c_puct=1.5", "random", "--games=2", *there)
    assert 'algorithm="ismcts"' in match.stderr


def test_self_play_records_simulations_as_a_settings_file(server, tmp_path):
    flags = "leduc_poker", "--games", 2, "--first-seed", 0, "--server", server.address
    games = played(tmp_path / "a", *flags, "--simulations", 50)
    assert {sum(each["visits"]) for game in games for each in game["decisions"]} == {50}
    (tmp_path / "pinned.yaml").write_text(games[0]["settings"])
    assert played(tmp_path / "b", *flags, "--config", tmp_path / "pinned.yaml") == games
    assert len(played(tmp_path / "a", *flags, "--simulations", 50, "--games", 3)) == 3


def test_self_play_records_a_budget_per_world_as_before(server, tmp_path):
    flags = "--games", 1, "--set", "root_selection=visit", "--server", server.address
    (game,) = played(tmp_path, "leduc_poker", *flags)
    settings = json.loads(game["settings"])
    assert "simulations" not in settings
    assert (settings["determinizations"], settings["simulations_per_determinization"]) == (8, 8)


def test_only_an_old_folder_plays_ismcts_without_asking_for_it(client, server, tmp_path):
    flags = "connect_four", "--set", "c_puct=1.5", "--games", 2, "--server", server.address
    assert 'algorithm="ismcts"' in refusal(tmp_path / "new", *flags)
    begin_as_the_first_release_did(client, tmp_path / "old")
    first, second = played(tmp_path / "old", *flags)
    assert first["settings"] == second["settings"]


def test_training_takes_simulations_for_ismcts(tmp_path):
    flags = "--out", tmp_path, "--rounds", 1, "--set", "simulations=7", *SMALL_TRAINING
    assert run("train", "leduc_poker", *flags).exit_code == 0
    games = games_in(tmp_path / "games/round-0000")
    assert {sum(each["visits"]) for game in games for each in game["decisions"]} == {7}


@pytest.mark.slow
def test_an_old_training_run_keeps_its_search(client, tmp_path):
    begin_as_the_first_release_did(client, tmp_path / "games/round-0000", model="training")
    flags = "--out", tmp_path, "--rounds", 2, "--set", "c_puct=1.5", *SMALL_TRAINING
    assert run("train", "connect_four", *flags).exit_code == 0
    assert json.loads(games_in(tmp_path / "games/round-0001")[0]["settings"])["c_puct"] == 1.5
