"""The process of a real server grows by little more than its budget, whatever fills that."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from leafpool_client import Client, InvalidArgumentError, position, search_request
from leafpool_client.selfplay import read_batch
from leafpool_client.v1 import leafpool_pb2 as pb
from support.growth import FULL_HANDS, Growth
from support.server import UNIFORM, ServerProcess, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")

BUDGET_MB, MAX_GROWTH = 96, 1.3


def games(count, **fields):
    config, where = {"gumbel": {"simulations": 2}}, position("shogi")
    return pb.SelfPlayRequest(
        position=where, seeds=range(count), config=config, columns=True, **fields
    )


@pytest.fixture(
    scope="module", params=[1, pytest.param(2, marks=pytest.mark.slow)], ids="{} threads".format
)
def host(request):
    flags = ("--tree-memory-mb", BUDGET_MB, "--cache-mb", 0, "--search-threads", request.param)
    flags += ("--max-batch", 256)  # A wave's own arrays are outside the budget.
    with ServerProcess(*UNIFORM, *flags) as process, Client(process.address) as client:
        list(client.self_play(games(2, max_moves=3)))  # This imports pyarrow.
        process.growth = Growth(process)
        yield process


@pytest.fixture
def client(host):
    with Client(host.address) as client:
        yield client
    eventually(lambda: host.metric("reserved_bytes") == 0)
    assert host.growth.peak_mb <= MAX_GROWTH * BUDGET_MB


def spend(client, count, *where, simulations, **options):
    request = search_request(*where, simulations=simulations, **options)
    replies = client.search_batch([request] * count)
    assert {(each.stop_reason, each.stats.simulations) for each in replies} == {
        (pb.STOP_REASON_BUDGET_SPENT, simulations)
    }


def test_full_hands(host, client):
    spend(client, 96, "shogi", FULL_HANDS, simulations=400)
    assert host.growth.peak_mb > BUDGET_MB / 2


@pytest.mark.slow
def test_games_and_algorithms_take_turns(client):
    spend(client, 150, "connect_four", simulations=4000)
    spend(client, 16, "shogi", FULL_HANDS, algorithm="ismcts", simulations=400)
    spend(client, 32, "shogi", FULL_HANDS, simulations=400, lines=2)


def test_single_calls_which_do_not_wait_in_the_queue(client):
    with ThreadPoolExecutor(8) as pool:
        calls = [
            pool.submit(spend, client, 8, "shogi", FULL_HANDS, simulations=600) for _ in range(8)
        ]
        for call in calls:
            call.result()


def test_a_long_search_prunes_and_goes_on(client):
    reply = client.search("shogi", FULL_HANDS, nodes=40_000, prove=False)
    assert reply.stats.simulations == 40_000


def test_a_tree_that_outgrows_the_budget_is_refused(client):
    with pytest.raises(InvalidArgumentError, match="ask for fewer simulations"):
        client.search("shogi", FULL_HANDS, simulations=60_000, timeout=50)


@pytest.mark.slow
def test_long_games_behind_a_stalled_reader_harm_nobody_and_are_all_played(host, client):
    replies, counts = client.self_play(games(300, max_moves=300)), []
    seeds = read_batch(next(replies)).seeds()

    def has_paused():
        counts.append(host.metric("simulations_total"))
        return len(counts) > 5 and counts[-5] == counts[-1]

    eventually(has_paused)
    spend(client, 96, "shogi", simulations=800)
    spend(client, 1, "shogi", simulations=60_000, leaf_batch=64)
    seeds += [seed for reply in replies for seed in read_batch(reply).seeds()]
    assert sorted(seeds) == list(range(300))
