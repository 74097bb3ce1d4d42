"""`leafpool reanalyse`."""

import json
import shutil
from pathlib import Path

import pytest

from leafpool_client import Client, ResourceExhaustedError, search_request
from leafpool_client.selfplay import open_run, read_shard, reanalyser, reanalysis, shard_paths
from leafpool_server.models.loading import file_version
from support.commands import assert_fails_in_one_line, run
from support.constant_network import network, publish
from support.selfplay import diagnostics_in, games_in, played, refusal

RELEASED = Path(__file__).parents[1] / "compatibility/releases/532fc86/training/connect_four/games"
SEARCHED = ("policy", "visits", "root_value", "root_v_hat", "model_version", "stop_reason")


@pytest.fixture
def reanalyse(server):
    return lambda *arguments: run("reanalyse", *arguments, "--server", server.address)


@pytest.fixture
def play(server, tmp_path):
    short = "--games=6", "--first-seed=0", "--shard-games=2", "--max-moves=12"
    return lambda *arguments: played(
        tmp_path / "old", *arguments, *short, "--server", server.address
    )


def without_targets(games):
    return [
        game
        | {"settings": None}
        | {"decisions": [each | dict.fromkeys(SEARCHED) for each in game["decisions"]]}
        for game in games
    ]


def assert_search_repeats_them(server, games):
    with Client(server.address) as client:
        for game in games:
            settings = json.loads(game["settings"])
            for each in game["decisions"]:
                where = game["game"], game["start"], game["moves"][: each["ply"]]
                reply = client.search(search_request(*where, seed=each["seed"], **settings))
                assert (reply.policy, reply.visits) == (each["policy"], each["visits"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["connect_four", "--set=opening_plies=6", "--set=full_search_share=0.2"],
        ["connect_four", "--set=algorithm=puct", "--set=random_symmetry=true", "--moves=4 4"],
        ["leduc_poker"],
        ["shogi", "--hcpe3", "--start=4k4/9/4P4/9/9/9/9/9/4K4 b G2r2b3g4s4n4l17p 1"],
    ],
    ids=["openings and few full searches", "puct", "ismcts", "root shortcuts"],
)
def test_the_same_model_and_settings_change_nothing(
    play, reanalyse, tmp_path, monkeypatch, arguments
):
    monkeypatch.setattr(reanalyser, "SEARCHES_PER_CALL", 3)
    games, old, new = play(*arguments), tmp_path / "old", tmp_path / "new"
    assert reanalyse(old, "--out", new).exit_code == 0
    assert games_in(new) == games
    assert read_shard(shard_paths(new)[0]).schema == read_shard(shard_paths(old)[0]).schema
    cached = {"avg_network_calls": None}  # This alone depends on what the cache holds.
    assert [row | cached for row in diagnostics_in(new)] == [
        row | cached for row in diagnostics_in(old)
    ]
    if "--hcpe3" in arguments:
        assert (new / "games.hcpe3").read_bytes() == (old / "games.hcpe3").read_bytes()


@pytest.mark.parametrize(
    ("game", "changes"),
    [("connect_four", []), ("leduc_poker", []), ("connect_four", ["--set=algorithm=puct"])],
)
def test_other_settings_are_recorded(server, play, reanalyse, tmp_path, game, changes):
    before, folder = play(game), tmp_path / "old"
    assert reanalyse(folder, "--in-place", "--set=simulations=80", *changes).exit_code == 0
    after = games_in(folder)
    assert without_targets(after) == without_targets(before)
    assert {json.loads(each["settings"])["max_moves"] for each in after} == {12}
    assert {row["avg_simulations"] for row in diagnostics_in(folder)} == {"80.0"}
    assert_search_repeats_them(server, after)
    assert "simulations was 80" in refusal(folder, game, "--max-moves=12")


def test_the_folders_of_the_first_release_get_the_new_model(server, reanalyse, tmp_path):
    assert "targets of uniform" in reanalyse(RELEASED, "--out", tmp_path).stdout
    for name in ("round-0000", "round-0001"):
        after = games_in(tmp_path / name)
        assert without_targets(after) == without_targets(games_in(RELEASED / name))
        assert {row["model_versions"] for row in diagnostics_in(tmp_path / name)} == {"uniform"}
    assert_search_repeats_them(server, after[:1])


def test_a_stopped_run_resumes_and_leaves_no_stale_diagnostics(
    play, reanalyse, tmp_path, monkeypatch
):
    play("connect_four")
    folder, written, write = tmp_path / "old", [], reanalysis.write_shard

    def write_and_stop(path, *rest):
        write(path, *rest)
        written.append(path)
        if len(written) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(reanalysis, "write_shard", write_and_stop)
    arguments = folder, "--in-place", "--set=simulations=8"
    assert reanalyse(*arguments).exit_code == 130
    assert not list(folder.glob("*.csv"))
    assert reanalyse(*arguments).exit_code == 0
    assert written == shard_paths(folder)
    assert {row["avg_simulations"] for row in diagnostics_in(folder)} == {"8.0"}
    assert reanalyse(folder, "--in-place", "--set=simulations=9").exit_code == 0
    assert written == 2 * shard_paths(folder)


def test_searches_that_a_full_server_refuses_are_sent_again(play, reanalyse, tmp_path, monkeypatch):
    games, search_batch = play("connect_four"), Client.search_batch

    def with_room_for_five(client, requests):
        requests = list(requests)
        refused = [ResourceExhaustedError("full")] * len(requests[5:])
        return search_batch(client, requests[:5]) + refused

    monkeypatch.setattr(Client, "search_batch", with_room_for_five)
    assert reanalyse(tmp_path / "old", "--in-place").exit_code == 0
    assert games_in(tmp_path / "old") == games


def test_refusals_leave_the_games_alone(play, reanalyse, tmp_path):
    games, old = play("connect_four"), tmp_path / "old"
    shutil.copytree(old, tmp_path / "other")
    for arguments, message in [
        ([old], "choose --out"),
        ([old, "--out", old], "give --in-place"),
        ([old, "--out", old / "new"], "is in the other"),
        ([tmp_path / "absent", "--in-place"], "there is no shard"),
        ([old, "--in-place", "--set=max_moves=3"], "only the settings of a search"),
        ([old, "--in-place", "--set=simulations=many"], "not a whole number"),
        ([old, "--in-place", "--model=absent"], "no model 'absent'"),
        ([old, "--in-place", "--set=simulations=-1"], "simulations: -1"),
        ([old, "--in-place", "--set=q_temperature=1"], "not a setting of gumbel"),
        ([old, "--out", tmp_path / "other"], "is no reanalysis of"),
    ]:
        result = reanalyse(*arguments)
        assert (result.exit_code, message in result.stderr.splitlines()[-1]) == (1, True), arguments
    with open_run(tmp_path / "busy", {}):
        assert_fails_in_one_line(reanalyse(old, "--out", tmp_path / "busy"), "another run")
    assert games_in(old) == games_in(tmp_path / "other") == games


@pytest.mark.slow
def test_a_model_file_gets_a_server(play, tmp_path):
    play("connect_four")
    model = publish(tmp_path / "models", "default", "7", network(32))
    assert run("reanalyse", tmp_path / "old", "--model", model, "--in-place").exit_code == 0
    decisions = [each for game in games_in(tmp_path / "old") for each in game["decisions"]]
    found = {(each["model_version"], each["root_v_hat"]) for each in decisions}
    assert found == {(file_version(model), 0.25)}
