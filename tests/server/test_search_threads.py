"""The search threads of a device share its cache, its queue of batches and its metrics."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from leafpool_client import Client, position, search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import GumbelConfig, load_game
from leafpool_search.core.job import Job
from leafpool_server.engine import Memory
from leafpool_server.engine.batch_queue import BatchQueue, Plan
from leafpool_server.metrics import Metrics
from support.evaluators import scrambled
from support.gated_model import GatedModel, running_engine
from support.hashed_model import HashedModel
from support.positions import random_moves
from support.server import ServerProcess, eventually

SHOGI = load_game("shogi")


@pytest.mark.asyncio
async def test_what_one_thread_has_evaluated_is_cached_for_the_other():
    async with running_engine(SHOGI, model := HashedModel(), 2**22, threads=2) as engine:
        first, *both = (Job(SHOGI.position(), GumbelConfig(), 0) for _ in range(3))
        await engine.run([first])
        await engine.run(both)  # Each thread gets one.
    assert [job.result.stats.cache_hits for job in both] == [33, 33]
    assert sum(model.sizes) == 33


@pytest.mark.asyncio
async def test_waiting_batches_go_by_priority_and_small_ones_are_merged():
    metrics = Metrics(Memory(1, 1), methods=()).for_engine("shogi", "gated")
    queue = BatchQueue(SHOGI, model := GatedModel(8), 2, metrics, lambda: None)
    positions = (SHOGI.position(moves=random_moves(SHOGI, seed, 8)) for seed in range(99))
    batches, delivered = [], []

    def send(rows, background):
        wave = SimpleNamespace(leaves=SHOGI.leaves([next(positions) for _ in range(rows)]))
        source = SimpleNamespace(deliver=lambda *pair: delivered.append(pair))
        batches.extend(queue.look_up(Plan([(source, wave)], rows, background, False), True))
        queue.evaluate(batches[-1], lambda: None)

    for rows, background in [(1, 1), (1, 1), (6, 1), (3, 0), (2, 1), (4, 0), (5, 0)]:
        send(rows, background)
    sizes = []
    for _ in range(5):
        (submission := await model.next()).answer()
        sizes.append(submission.size)
        await asyncio.sleep(0)
    assert sizes == [1, 1, 3 + 4, 5, 6 + 2]
    for batch in batches:
        batch.deliver()
    for wave, evaluations in delivered:
        assert evaluations.logits.tolist() == scrambled(wave.leaves).logits.tolist()


def test_the_metrics_of_two_threads_are_exact():
    flags = ("--game", "connect_four", "--model", "connect_four=uniform", "--search-threads", 2)

    def work(number):
        requests = [search_request("connect_four", seed=n, gumbel_scale=1) for n in range(20)]
        replies = [each for _ in range(10) for each in client.search_batch(requests)]
        seeds = range(20 * number, 20 * number + 20)
        games = client.self_play(pb.SelfPlayRequest(position=position("connect_four"), seeds=seeds))
        return replies + [each.search for game in games for each in game.decisions]

    with ServerProcess(*flags) as server, Client(server.address) as client:
        with ThreadPoolExecutor(4) as pool:
            stats = [each.stats for replies in pool.map(work, range(4)) for each in replies]

        def total(*fields):
            return sum(getattr(each, field) for each in stats for field in fields)

        assert server.metric("searches_total") == server.metric("search_depth_count") == len(stats)
        for name, fields in {
            "simulations_total": ["simulations"],
            "search_model_calls_total": ["network_calls"],
            "search_depth_sum": ["max_depth"],
            "cache_hits_total": ["cache_hits"],
            "leaves_total": ["cache_hits", "network_evaluations"],
        }.items():
            assert server.metric(name) == total(*fields), name
        eventually(lambda: server.metric("queue_jobs") == server.metric("reserved_bytes") == 0)
