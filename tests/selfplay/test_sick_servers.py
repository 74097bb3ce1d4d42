"""A fleet of real servers, one of which stops making progress."""

import contextlib
import itertools
import os
import signal

import psutil
import pytest

from leafpool_client import Client
from leafpool_client.selfplay import TICK_SECONDS, NoServerError, make_recipe, play, play_in_ticks
from robustness.conftest import FaultyServer
from support.selfplay import games_in, played, start_selfplay
from support.server import eventually

GAMES, MAX_QUEUE = 40, 4
RUN = ("connect_four", "--games", GAMES, "--first-seed", 0)
REQUEST = make_recipe({"game": "connect_four"}).request


def sick_server(folder):
    """It does not notice a hung model by itself, so that the fleet has to."""
    flags = ("--max-queue", MAX_QUEUE, "--search-threads", 1, "--batch-seconds", 600)
    return FaultyServer(folder, *flags)


@pytest.fixture(scope="module")
def sick(tmp_path_factory):
    with sick_server(tmp_path_factory.mktemp("faults")) as server:
        yield server


@pytest.fixture(scope="module")
def whole(server, tmp_path_factory):
    return played(tmp_path_factory.mktemp("whole"), *RUN, "--server", server.address)


@contextlib.contextmanager
def frozen(server):
    (process := psutil.Process(server.process.pid)).suspend()
    try:
        yield
    finally:
        process.resume()


def hung(server):
    return server.fault("stuck")


@contextlib.contextmanager
def starved(server):
    """Other clients hold every place in its queue."""
    eventually(lambda: server.metric("queue_jobs") == 0)
    with Client(server.address) as client, contextlib.ExitStack() as stack:
        for _ in range(MAX_QUEUE):
            next(iter(stack.enter_context(client.analyze("connect_four", leaf_batch=1))))
        yield


def assert_moves_off(sick, server, out, whole, caplog, cause):
    servers = ("--server", sick.address, "--server", server.address)
    assert played(out, *RUN, *servers, "--stall-seconds", 1) == whole
    (warning,) = (line for line in caplog.messages if sick.address in line)
    assert cause in warning


@pytest.mark.parametrize("fault", [frozen, hung, starved])
def test_games_move_off_a_server_without_progress(sick, server, tmp_path, whole, caplog, fault):
    with fault(sick):
        assert_moves_off(sick, server, tmp_path, whole, caplog, "no progress for 1 s")


@pytest.mark.slow
def test_games_move_off_a_server_that_fails_every_batch(server, tmp_path, whole, caplog):
    with sick_server(tmp_path) as sick, sick.fault("broken"):
        assert_moves_off(sick, server, tmp_path / "run", whole, caplog, "games unplayed")


def test_a_run_fails_when_its_last_server_stalls(sick):
    stalled = pytest.raises(NoServerError, match="last 4 games: sick: it has made no progress")
    with hung(sick), Client(sick.address) as client, stalled:
        list(play({"sick": client}, REQUEST, range(4), wait_seconds=0.2, stall_seconds=0.4))


@pytest.mark.slow
def test_a_server_whose_games_outlast_the_stall_limit_has_not_stalled(sick, caplog):
    endless = {"game": "connect_four", "simulations": "100000", "leaf_batch": "1"}
    endless["opening_plies"] = "0"  # A random opening may leave little to search.
    with Client(sick.address) as client:
        ticks = play_in_ticks({"slow": client}, make_recipe(endless).request, [0], 0, 3)
        with contextlib.closing(ticks):
            count = round(4 / TICK_SECONDS)
            assert list(itertools.islice(ticks, count)) == [None] * count
    assert not caplog.records


@contextlib.contextmanager
def half_played(sick, server, out, *flags):
    """A run that has had the games of one server, and waits for those of the other."""
    servers = ("--server", sick.address, "--server", server.address, "--stall-seconds", 600)
    terminal = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}  # This shows the progress bar.
    with hung(sick), start_selfplay(out, *RUN, *servers, *flags, env=terminal) as command:
        try:
            assert any(f"{GAMES // 2}/{GAMES}" in line for line in command.stderr)
            yield command
        finally:
            command.kill()


def test_a_shard_is_written_on_time_though_no_game_comes(sick, server, tmp_path):
    with half_played(sick, server, tmp_path, "--shard-seconds", 1):
        eventually(lambda: len(games_in(tmp_path)) == GAMES // 2)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_first_writes_the_games_that_have_come(sick, server, tmp_path, whole, stop):
    with half_played(sick, server, tmp_path) as command:
        command.send_signal(stop)
        last_words = command.stderr.read()
        assert command.wait() == 128 + stop
    assert len(games_in(tmp_path)) == GAMES // 2
    assert f"Stopped by {stop.name}. Games in {tmp_path}: 20. Run the same command" in last_words
    assert played(tmp_path, *RUN, "--server", server.address) == whole
