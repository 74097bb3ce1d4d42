"""No game is lost or doubled, whoever is killed."""

import signal

import pytest

from leafpool_client import Client
from leafpool_client.selfplay import (
    SelfPlayError,
    games_table,
    make_recipe,
    open_run,
    play,
    shard_paths,
)
from leafpool_client.v1 import leafpool_pb2 as pb
from support.game_columns import batch_of
from support.selfplay import diagnostics_in, games_in, played, refusal, start_selfplay
from support.server import ServerProcess, eventually

GAMES = 200
RUN = ("connect_four", "--games", GAMES, "--first-seed", 0)
SLOWLY = ("--parallel-games", 2, "--shard-games", 3)  # so that a kill comes early in the run


@pytest.fixture(scope="module")
def uninterrupted(server, tmp_path_factory):
    return played(tmp_path_factory.mktemp("whole"), *RUN, "--server", server.address)


def assert_resumes(folder, server, uninterrupted):
    kept = {path: path.read_bytes() for path in shard_paths(folder)}
    assert 0 < len(games_in(folder)) < GAMES
    assert played(folder, *RUN, "--server", server.address) == uninterrupted
    assert [int(row["seed"]) for row in diagnostics_in(folder)] == list(range(GAMES))
    assert {path: path.read_bytes() for path in kept} == kept


def test_a_killed_client_resumes(server, tmp_path, uninterrupted):
    for kill in (signal.SIGKILL, signal.SIGINT):
        before = len(shard_paths(tmp_path))
        with start_selfplay(tmp_path, *RUN, *SLOWLY, "--server", server.address) as client:
            eventually(lambda before=before: len(shard_paths(tmp_path)) > before)
            client.send_signal(kill)
            assert "Traceback" not in client.communicate()[1]
    # What a kill in the middle of each kind of write leaves behind.
    (tmp_path / f".shard-{len(shard_paths(tmp_path)):08}.parquet.partial").write_bytes(b"PAR1")
    (tmp_path / "games.search-diagnostics.csv").write_bytes(b"game,se")
    assert_resumes(tmp_path, server, uninterrupted)


@pytest.mark.slow
def test_a_killed_server_loses_no_game(server, tmp_path, uninterrupted, caplog):
    """A run that has another server goes on there. One that has none stops, and resumes."""
    request = make_recipe({"game": "connect_four", "parallel_games": "2"}).request
    with (
        ServerProcess("--game", "connect_four", "--model", "connect_four=uniform") as doomed,
        start_selfplay(
            tmp_path, *RUN, *SLOWLY, "--server", doomed.address, "--wait-seconds", 0
        ) as alone,
        Client(doomed.address) as first,
        Client(server.address) as second,
    ):
        eventually(lambda: shard_paths(tmp_path))
        fleet = play({"first": first, "second": second}, request, range(GAMES), wait_seconds=60)
        batches = [next(fleet) for _ in range(2)]
        doomed.process.kill()
        batches += fleet
        assert "error: no server is left" in alone.communicate()[1]
    assert "first has left" in caplog.text
    moves = sorted((game["seed"], game["moves"]) for game in games_table(batches).to_pylist())
    assert moves == [(game["seed"], game["moves"]) for game in uninterrupted]
    assert_resumes(tmp_path, server, uninterrupted)


def test_a_run_grows_but_does_not_change(server, tmp_path):
    run = ("connect_four", "--server", server.address, "--simulations", 4, "--games")
    first = played(tmp_path, *run, 3)
    assert played(tmp_path, *run, 5, "--parallel-games", 1)[:3] == first
    assert "simulations was 4 and is now 8" in refusal(tmp_path, *run, 5, "--simulations", 8)
    assert "moves was unset and is now 4" in refusal(tmp_path, *run, 9, "--moves", 4)
    assert len(played(tmp_path, *run, 5)) == 5


def test_a_changed_default_is_noticed(tmp_path):
    def game(seed, c_scale):
        return batch_of(pb.SelfPlayResponse(seed=seed, config={"gumbel": {"c_scale": c_scale}}))

    changed = pytest.raises(SelfPlayError, match=r"c_scale was 1\.0 and is now 0\.5")
    with open_run(tmp_path, {}) as run, changed:
        run.store([game(0, 1), game(1, 0.5)], shard_games=10, shard_seconds=60)
    with open_run(tmp_path, {}) as run, changed:
        run.store([game(1, 0.5)], shard_games=10, shard_seconds=60)
    assert [each["seed"] for each in games_in(tmp_path)] == [0]


def test_an_interrupt_writes_the_rest_of_a_split_batch(tmp_path):
    def batches():
        yield batch_of(*(pb.SelfPlayResponse(seed=seed) for seed in range(5)))
        raise KeyboardInterrupt

    with open_run(tmp_path, {}) as run, pytest.raises(KeyboardInterrupt):
        run.store(batches(), shard_games=3, shard_seconds=60)
    assert [each["seed"] for each in games_in(tmp_path)] == list(range(5))


def test_a_folder_has_one_writer(server, tmp_path):
    with open_run(tmp_path, {}):
        assert "another run is writing" in refusal(tmp_path, *RUN, "--server", server.address)


def test_a_refused_request_does_not_tie_the_folder_to_it(server, tmp_path):
    run = ("connect_four", "--games", 2, "--server", server.address)
    assert "simulations" in refusal(tmp_path, *run, "--simulations", -1)
    assert len(played(tmp_path, *run)) == 2
