"""The states that a game's worker holds count as its trees' memory, and follow those trees."""

import os
import signal
import sys
from pathlib import Path

import pytest

from leafpool_client import Client, position, search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from support.evaluators import essence
from support.growth import Growth, workers
from support.server import ServerProcess, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
pytest.importorskip("pyspiel")

GO, BUDGET_MB = "openspiel:go", 64


@pytest.fixture(scope="module", params=["--worker-memory-mb", "--tree-memory-mb"])
def small(request):
    """Yield a server on which one flag or the other leaves the trees about `BUDGET_MB`."""
    size = BUDGET_MB if request.param == "--tree-memory-mb" else 256
    flags = ("--game", GO, request.param, size, "--cache-mb", 0, "--max-batch", 256)
    flags += ("--workers", 1)  # `Growth` would miss a worker that starts later.
    with ServerProcess(*flags) as host, Client(host.address) as host.client:
        host.client.search(GO)
        host.growth, host.size = Growth(host), size
        yield host


def test_a_long_search_prunes_and_answers(small):
    reply = small.client.search(GO, nodes=8000)
    assert (reply.stop_reason, reply.stats.simulations) == (pb.STOP_REASON_NODE_LIMIT, 8000)
    assert small.growth.peak_mb <= 1.3 * small.size


def test_idle_kept_trees_never_make_a_search_fail(small):
    for key in "abcdefgh":
        assert small.client.search(GO, nodes=1000, tree_key=key).stats.simulations == 1000
    assert small.client.search(GO, nodes=1, tree_key="h").analysis.reused_visits == 1000
    assert small.client.search(GO, nodes=1, tree_key="a").analysis.reused_visits == 0
    assert small.growth.peak_mb <= 1.3 * small.size


@pytest.mark.slow
def test_a_batch_and_games_that_do_not_fit_together_take_turns(small):
    replies = small.client.search_batch([search_request(GO, simulations=500)] * 12)
    assert [reply.stats.simulations for reply in replies] == [500] * 12
    config = {"gumbel": {"simulations": 300}}
    games = pb.SelfPlayRequest(position=position(GO), config=config, seeds=range(12), max_moves=2)
    assert len(list(small.client.self_play(games))) == 12
    assert small.growth.peak_mb <= 1.3 * small.size


def has_died(pid):
    """A process can be waited for once it is a zombie with no other thread left."""
    status = Path(f"/proc/{pid}/status").read_text()
    return "zombie" in status and "Threads:\t1\n" in status


@pytest.mark.slow
def test_a_kept_tree_follows_its_game_through_pruning_and_its_workers_death():
    game = "openspiel:connect_four"

    def play(key, memory_bytes, kill):
        moves, replies = [], []
        for _ in range(4):
            limits = {"nodes": 2000, "memory_bytes": memory_bytes}
            replies.append(client.search(game, "", moves, seed=0, tree_key=key, lines=7, **limits))
            assert replies[-1].stats.simulations == 2000
            assert replies[-1].analysis.tree_bytes <= memory_bytes
            for line in replies[-1].analysis.lines:
                client.inspect(game, "", [*moves, *line.pv])  # This refuses an illegal move.
            moves.append(replies[-1].action)
            for pid in workers(host) if kill and len(moves) == 2 else ():
                os.kill(pid, signal.SIGKILL)
                eventually(lambda pid=pid: has_died(pid))
        assert all(reply.analysis.reused_visits for reply in replies[1:])
        return list(map(essence, replies))

    with ServerProcess("--game", game) as host, Client(host.address) as client:
        whole = play("undisturbed", 2**26, kill=False)
        assert play("killed", 2**26, kill=True) == whole
        # A worker's states are measured, so where its trees are pruned differs between runs.
        assert play("pruned", 2**20, kill=True) != whole
