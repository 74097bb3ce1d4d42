"""Leafpool works with the modules and names that only Unix has hidden, in its children too."""

import os
import subprocess
import sys

import psutil
import pytest

from leafpool_client import Client, ServiceError, selfplay
from leafpool_client.usi.process import EngineProcess
from support.examples import TESTS, finding_plug_ins
from support.server import UNIFORM, ServerProcess

LEAFPOOL = (sys.executable, "-m", "leafpool_server")


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    """Each process from which Unix is hidden leaves a file here, named after its id."""
    return tmp_path_factory.mktemp("processes")


@pytest.fixture(scope="module")
def env(marks):
    variables = {"WITHOUT_UNIX_LOG": str(marks), "PYTHONWARNDEFAULTENCODING": "1"}
    return finding_plug_ins(TESTS / "support/without_unix") | variables


@pytest.fixture(scope="module")
def host(env):
    flags = ("--game", "support.faulty_games:Race", "--worker-memory-mb", 256)
    with ServerProcess(*UNIFORM, *flags, "--tree-memory-mb", 32, env=env) as process:
        yield process


def assert_hidden_in_children(process, marks):
    children = psutil.Process(process.pid).children()
    assert children
    assert all((marks / str(child.pid)).exists() for child in children)


def run(env, *command):
    return subprocess.run(list(map(str, command)), env=env, capture_output=True, check=False)


@pytest.mark.parametrize(
    "use",
    [
        "import fcntl",
        "from signal import SIGALRM",
        "import os; os.sysconf",
        "import mmap; mmap.mmap(-1, 8).madvise",
        "import subprocess; subprocess.Popen(['true'], pass_fds=[2]).wait()",
        "import os; open(os.devnull).close()",
    ],
)
def test_the_hiding_works(env, use):
    assert run(env, sys.executable, "-c", use).returncode == 0
    assert run(env, sys.executable, "-c", f"__name__ = 'leafpool_x'; {use}").returncode == 1


def test_a_served_search_grows_and_prunes_its_tree(host):
    with Client(host.address) as client:
        assert client.search("connect_four", moves="4 1 4 1 4 2").action == "4"
        for key in "abc":
            reply = client.search("shogi", nodes=20_000, tree_key=key)
            assert reply.stats.simulations == 20_000


def test_a_plug_in_is_searched_and_limited(host, marks):
    with Client(host.address) as client:
        with pytest.raises(ServiceError, match="ran out of its 256 MB"):
            client.search("race", "hoard play 1")
        assert client.search("race", moves="3 3 3").action == "3"
    assert_hidden_in_children(host.process, marks)


def test_self_play_writes_its_shards(host, env, tmp_path):
    flags = ("--server", host.address, "--games", 4, "--out", tmp_path / "棋譜")
    ran = run(env, *LEAFPOOL, "selfplay", "connect_four", *flags)
    assert ran.returncode == 0, ran.stderr
    assert selfplay.shard_paths(tmp_path / "棋譜")


def test_output_to_a_pipe_is_utf_8(host, env):
    players = ("name=先手,simulations=2", "random")
    ran = run(
        env, *LEAFPOOL, "match", "connect_four", *players, "--games=2", "--server", host.address
    )
    assert "先手" in ran.stdout.decode(), ran.stderr


def test_the_usi_engine_plays_and_waits_on_no_stdin_that_a_library_can_see(env, marks):
    with EngineProcess([*LEAFPOOL, "usi", "--model", "uniform"], env) as engine:
        engine.send("isready", "position startpos", "go nodes 20")
        assert engine.read_until("bestmove", 250)[-1].split()[1] != "resign"
        assert_hidden_in_children(engine.process, marks)
        own = psutil.Process(engine.process.pid)
        processes = [own, *own.children()]
        if sys.platform == "linux":
            assert {os.readlink(f"/proc/{each.pid}/fd/0") for each in processes} == {os.devnull}
    assert not psutil.wait_procs(processes[1:], timeout=60)[1]
