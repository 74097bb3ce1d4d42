"""The engine with a server of its own, and with one that fails."""

import os
import signal
import sys
from pathlib import Path

import pytest

from support.ports import refusing_address
from support.server import ServerProcess, eventually

SHOGI_ALONE = ("--game", "shogi", "--model", "shogi=uniform")
# Real warnings depend on the machine, so this server's model is given one.
SERVE_WITH_A_WARNING = (
    "from leafpool_server.models.no_network import UniformModel; "
    "UniformModel.warnings = ('The GPU is asleep.',); "
    "from leafpool_server.cli import app; app()"
)


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def has_ended(pid):
    status = Path(f"/proc/{pid}/status")
    return not status.exists() or "zombie" in status.read_text()


def is_a_move(lines):
    return lines[-1].split()[1] != "resign"


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the child in /proc")
@pytest.mark.slow
def test_the_life_of_the_engine_s_own_server(start, tmp_path):
    gui = start()
    gui.set(ModelFile=tmp_path / "no such 棋譜.onnx")
    (complaint,) = gui.pending()
    assert "no such 棋譜.onnx: no such file" in complaint

    gui.set(ModelFile="uniform")
    assert gui.pending()[0] == "info string model uniform"
    assert gui.go("sfen 4k4/9/4P4/9/9/9/9/9/9 b G", "mate 60000", "checkmate")[-1].endswith("G*5b")

    gui.go("startpos", "infinite", until="info depth")
    os.kill(children(gui.process.pid)[0], signal.SIGKILL)
    gui.ask(until="info string lost the server")
    gui.ask(until="info string the server is back")
    assert is_a_move(gui.ask("stop", until="bestmove"))

    (server,) = children(gui.process.pid)
    gui.process.kill()
    eventually(lambda: has_ended(server))


@pytest.mark.slow
def test_precision_and_calibration_start_the_server_again(start, tmp_path):
    gui = start("--model", "uniform", "--precision", "float32")
    assert gui.pending()[0] == "info string model uniform"
    gui.set(Precision="int4")
    assert "not ready: precision: 'int4'" in gui.pending()[0]
    gui.set(Precision="float32")
    assert gui.pending()[0] == "info string model uniform"
    gui.set(Calibration=tmp_path / "absent")
    assert gui.pending()[0] == "info string model uniform"
    gui.set(Precision="int8")
    assert "absent is not a folder" in gui.pending()[0]


def test_a_shared_server_s_warnings_reach_the_gui(start):
    command = (sys.executable, "-c", SERVE_WITH_A_WARNING, "serve")
    with ServerProcess(*SHOGI_ALONE, command=command) as server:
        _, _, warning = start("--server", server.address).pending()
    assert warning == "info string warning: The GPU is asleep."


@pytest.mark.slow
def test_an_absent_server_is_no_hang(start):
    with refusing_address() as address:
        gui = start("--server", address)
        *complaints, answer = gui.go("startpos", "btime 0 wtime 0 byoyomi 1000")
    assert complaints[0].startswith("info string not ready")
    assert address in complaints[0]
    assert answer == "bestmove resign"


@pytest.mark.slow
def test_a_server_that_freezes_dies_and_comes_back(start):
    with ServerProcess(*SHOGI_ALONE) as first:
        gui = start("--server", first.address)
        assert gui.go("startpos", "mate 60000", "checkmate")[-1] == "checkmate notimplemented"

        gui.go("startpos", "infinite", until="info depth")
        first.process.send_signal(signal.SIGSTOP)
        assert is_a_move(gui.ask("stop", until="bestmove"))
        assert gui.go("startpos", "movetime 10") == [
            "info string the server has not answered in time",
            "bestmove resign",
        ]
        first.process.send_signal(signal.SIGCONT)
        gui.go("startpos", "infinite", until="info depth")
    gui.ask(until="info string lost the server")
    with ServerProcess(*SHOGI_ALONE, "--port", first.address.rpartition(":")[2]):
        gui.ask(until="info string the server is back")
        assert is_a_move(gui.ask("stop", until="bestmove"))
