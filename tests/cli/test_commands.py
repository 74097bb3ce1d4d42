"""The `leafpool` command, as a user runs it."""

import json
import os
import subprocess
import sys

import pytest

from leafpool_client import Client, NotFoundError
from leafpool_client.v1 import leafpool_pb2 as pb
from support.commands import assert_fails_in_one_line, run
from support.ports import refusing_address
from support.server import ServerProcess

MATE = "4k4/9/4P4/9/9/9/9/9/9 b G 1"


def in_a_process(*arguments, python=(), **variables):
    command = [sys.executable, *python, "-m", "leafpool_server", *arguments]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )


def test_help_imports_neither_torch_nor_numba():
    done = in_a_process("serve", "--help", python=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numba"}
    assert "LEAFPOOL_METRICS_PORT" in done.stdout


def test_search_shows_a_board_and_a_table(ask):
    shown = ask("search", "connect_four", "4", "1", "4 1 4 2", "--top", "3")
    for text in ("O O . X . . .", "X to move", "visits", "4 more", "Best move: 4"):
        assert text in shown


@pytest.mark.parametrize(
    "position", [["--start", MATE], [MATE], ["position", "sfen", *MATE.split()]]
)
def test_a_shogi_position_may_be_pasted(ask, position):
    assert "Best move: G*5b (mate in one" in ask("search", "shogi", *position)


def test_json_is_the_whole_reply(ask, server):
    flags = "--seed=5", "--simulations=20", "--max-considered=4", "--gumbel-scale=1", "--json"
    shown = json.loads(ask("search", "shogi", "7g7f", *flags))
    with Client(server.address) as client:
        reply = client.search(
            "shogi", moves="7g7f", seed=5, simulations=20, max_considered=4, gumbel_scale=1
        )
    assert (shown["action"], shown["visits"]) == (reply.action, reply.visits)
    assert (shown["seed"], shown["root_value"], shown["stats"]["collisions"]) == ("5", 0, 0)


@pytest.mark.parametrize(
    "field", list(pb.GumbelConfig.DESCRIPTOR.fields), ids=lambda field: field.name
)
def test_every_gumbel_setting_reaches_the_server(ask, server, field):
    flag = "--" + field.name.replace("_", "-")
    if field.type == field.TYPE_BOOL:
        stats = json.loads(ask("search", "shogi", flag, "--json"))["stats"]
        expected = {"policy_only": 1, "rescale_values": 33, "random_symmetry": 33}[field.name]
        assert stats["network_evaluations"] + stats["cache_hits"] == expected
    else:
        result = run("search", "shogi", flag, "-1", "--server", server.address)
        assert_fails_in_one_line(result, field.name)


def test_evaluate(ask):
    assert "Value: +0.000" in ask("evaluate", "shogi", "7g7f")
    (evaluation,) = json.loads(ask("evaluate", "connect_four", *"111111", "--json"))["evaluations"]
    assert evaluation["actions"] == list("234567")


@pytest.mark.parametrize("command", ["search", "evaluate"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chess"], "no game 'chess'"),
        (["shogi", "7g7e"], "a pawn does not move that way"),
        (["shogi", "--start", "[bold]"], "'[bold]' is not an SFEN"),
        (["shogi", "--start", "\udcff"], "cannot be sent"),
        (["shogi", "--model", "nope"], "no model 'nope'"),
        (["shogi", "--device", "cpu"], "--device has no effect with --server"),
        (["connect_four", *"1212121"], "X won by four in a row"),
    ],
)
def test_a_failed_request_is_one_line(server, command, arguments, message):
    assert_fails_in_one_line(run(command, *arguments, "--server", server.address), message)


@pytest.mark.slow
def test_an_absent_server_is_named():
    with refusing_address() as address:
        result = run("search", "shogi", "--server", address)
    assert_fails_in_one_line(result, f"the server at {address} is not available")


@pytest.mark.slow
def test_an_embedded_server_keeps_stdout_for_json_and_ignores_a_proxy():
    with refusing_address() as address:
        proxy = {"grpc_proxy": f"http://{address}", "no_grpc_proxy": "", "no_proxy": ""}
        done = in_a_process("search", "connect_four", *"414142", "--json", **proxy)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["action"] == "4"


def test_demo():
    done = in_a_process("demo")
    assert done.returncode == 0, done.stderr
    for text in ("Black to move", "Best move: G*5b", "Best move: 4", "1,568 simulations"):
        assert text in done.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "shogi"], "--model takes GAME=PATH"),
        (["--model", "shogi=a", "--model", "shogi=b"], "names 'shogi' twice"),
        (["--game", "chess"], "no game 'chess'"),
        (["--game", "shogi", "--model", "shogi=absent.onnx"], "absent.onnx: no such file"),
    ],
)
def test_serve_refuses_to_start(flags, message):
    done = in_a_process("serve", "--port", "0", "--no-metrics", *flags)
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert message in done.stderr


def test_variables_set_flags_and_flags_come_first():
    variables = {
        "LEAFPOOL_GAME": "connect_four",
        "LEAFPOOL_MODEL": "connect_four=uniform",
        "LEAFPOOL_CACHE_MB": "0",
        "LEAFPOOL_PORT": "not read, since --port is given",
    }
    with ServerProcess(env=os.environ | variables) as server, Client(server.address) as client:
        *_, again = (client.search("connect_four", policy_only=True) for _ in range(2))
        assert (again.model_version, again.stats.cache_hits) == ("uniform", 0)
        with pytest.raises(NotFoundError):
            client.search("shogi")
