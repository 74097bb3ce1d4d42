"""`leafpool match`."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from leafpool_client.match import rate, read_records
from leafpool_server.cli import connect
from leafpool_server.cli.run_versions import run_versions
from leafpool_server.cli.shogi_records import read_record
from support.commands import assert_fails_in_one_line, run
from support.constant_network import network, publish

RUN = Path(__file__).parents[1] / "compatibility/releases/532fc86/training/connect_four"


def test_a_summary_for_people(server):
    flags = "--games=8", "--opening-plies=0", "--server", server.address
    shown = run("match", "connect_four", "simulations=64,name=deep", "policy-only=true", *flags)
    assert "8/8" in shown.stderr
    for text in ("A:      deep", "A won 8, drew 0 and lost 0", "+inf (95%: +7 to +inf)", "Only 2"):
        assert text in shown.stdout


def test_our_own_engine_as_an_outside_one_with_records(server, tmp_path):
    engine = shlex.join([sys.executable, "-m", "leafpool_server", "usi"])
    player = f"usi={engine},nodes=64,option.ReuseTree=false,option.Server={server.address}"
    saves = "--records", tmp_path / "new/games.jsonl", "--kif", tmp_path / "kif"
    flags = "--games=2", "--parallel=1", "--max-moves=40", "--json", "--server", server.address
    summary = json.loads(run("match", "shogi", player, "random", *flags, *saves).stdout)
    assert summary["rules"].keys() <= {"checkmate", "move_limit"}
    games = list(read_records([tmp_path / "new/games.jsonl"]))
    kifs = sorted((tmp_path / "kif").iterdir())
    assert [read_record(path)[1] for path in kifs] == [game["moves"] for game in games]
    assert len(games) == summary["games"] == 2


@pytest.mark.slow
def test_each_model_gets_a_server(tmp_path):
    result = run("match", "leduc_poker", "model=uniform", "default", "--games=4", "--json")
    assert json.loads(result.stdout)["games"] == 4
    result = run("match", "connect_four", f"model={tmp_path}/absent.onnx", "random")
    assert_fails_in_one_line(result, "absent.onnx: no such file")


def test_a_round_robin(server, tmp_path):
    players = "random", "simulations=200,name=[/deep]", "random"
    arguments = "match", "connect_four", *players, "--games=4", "--server", server.address
    result = json.loads(run(*arguments, "--json", "--records", tmp_path / "games").stdout)
    names = [player["name"] for player in result["players"]]
    assert names == ["random #1", "[/deep]", "random #3"]
    assert max(result["players"], key=lambda each: each["elo"]["value"])["name"] == "[/deep]"
    assert [each["games"] for each in result["pairings"]] == [4, 4, 4]
    games = list(read_records([tmp_path / "games"]))
    assert len({(game["pair"], *game["moves"][:4]) for game in games}) == 6
    assert len({tuple(game["moves"][:4]) for game in games}) == 6
    deep = rate(games)[1]
    assert result["players"][1]["elo"] == pytest.approx(deep.elo._asdict())
    row = "[/deep] {:+.0f} {:+.0f} to {:+.0f} 100.0% 8".format(*deep.elo)
    assert run(*arguments).stdout.splitlines()[2].split() == row.split()


def test_a_long_run_gives_evenly_spaced_versions_and_no_candidate(tmp_path, capsys):
    for number in range(21):
        publish(tmp_path / "models", "training", number, b"")
    publish(tmp_path / "models", "candidate", 21, b"")
    assert list(run_versions(tmp_path, "connect_four", 5)) == ["0", "5", "10", "15", "20"]
    assert "playing 5 of 21 versions" in capsys.readouterr().err
    assert len(run_versions(tmp_path / "models", "connect_four", 0)) == 21


@pytest.mark.slow
def test_a_run_and_other_files_share_one_server(tmp_path, monkeypatch):
    started, start = [], connect.child_server
    monkeypatch.setattr(connect, "child_server", lambda each: started.append(each) or start(each))
    other = publish(tmp_path, "other", "0", network(32))
    players = f"{RUN},simulations=4,name=run", f"model={other},policy_only=true,name=other"
    flags = "--games=2", "--json", "--records", tmp_path / "games"
    result = json.loads(run("match", "connect_four", *players, *flags).stdout)
    assert [each["name"] for each in result["players"]] == [
        "run (0)",
        "run (1)",
        "run (2)",
        "other",
    ]
    assert len(started) == 1
    values = {}
    for game in read_records([tmp_path / "games"]):
        for each in game["decisions"]:
            values.setdefault(game["players"][each["mover"]], set()).add(each["value"])
    assert 0.25 in values["other"] - values["run (0)"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["shogi", "default"], "two players or more"),
        (["shogi", RUN], "no version of a network for shogi"),
        (["connect_four", f"{RUN},model=uniform"], "takes no model"),
        (["connect_four", RUN, "--versions=1"], "give 2 or more"),
        (["shogi", "strong", "random"], "'strong' is not default, random, or NAME=VALUE"),
        (["shogi", "simulation=8", "random"], "no search option 'simulation'"),
        (["shogi", "default", "random", "--games=3"], "3 is odd"),
        (["shogi", "default", "random", "--records", __file__], "already exists"),
        (["shogi", "default", "random", "--start", "nonsense"], "nonsense"),
        (["shogi", "usi=engine", "random"], "needs one of time"),
        (["shogi", "usi=engine,nodes=1e5", "random"], "nodes: '1e5' is not a whole number"),
        (["shogi", "usi=engine,byoyomi=1s", "random"], "byoyomi: '1s' is not a number"),
        (["shogi", "usi=engine,byoyomi=1,increment=1", "random"], "not both"),
        (["shogi", "usi=engine,simulations=1", "random"], "'simulations' is not option.NAME"),
        (["connect_four", "usi=engine,nodes=1", "random"], "plays shogi alone"),
        (["chess", "default", "random"], "no game 'chess'"),
    ],
)
def test_bad_arguments(server, arguments, message):
    assert_fails_in_one_line(run("match", *arguments, "--server", server.address), message)


@pytest.mark.parametrize(
    ("player", "message"),
    [("usi=/no/such/engine,nodes=1", "does not start"), ("simulations=-1", "simulations: -1")],
)
def test_a_player_that_cannot_play_ends_the_match(server, player, message):
    result = run("match", "shogi", player, "random", "--games=2", "--server", server.address)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr.splitlines()[-1]


def test_a_running_server_is_asked_for_a_run_s_versions(server):
    result = run("match", "connect_four", RUN, "--games=2", "--server", server.address)
    assert re.search(r"no version '[01]@\w{8}' for connect_four", result.stderr)
