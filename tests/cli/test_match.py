"""`leafpool match`."""

import json
import shlex
import sys

import pytest

from leafpool_client.match import read_records
from leafpool_server.cli.shogi_records import read_record
from support.commands import assert_fails_in_one_line, run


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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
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
