"""Many clients on one real server and one real network."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from leafpool_client import Client, DeadlineExceededError, ServiceError, position, search_request
from leafpool_search import GumbelConfig, Searcher, from_network, load_game
from support.evaluators import essence
from support.networks import write_onnx
from support.positions import random_moves
from support.server import ServerProcess, eventually

GAME = load_game("connect_four")


class Exact(torch.nn.Module):
    """Its sums are exact in float32, so they are the same in any batch. A disc in the top left
    corner makes its value NaN."""

    def __init__(self):
        super().__init__()
        weights = np.random.default_rng(0).integers(-16, 17, (84, 8)) / 128
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32))

    def forward(self, planes):
        outputs = planes.flatten(1) @ self.weights
        poison = torch.where(planes[:, :, 0, 0].sum(1) > 0, torch.nan, 0.0)
        return 4 * outputs[:, :7], outputs[:, 7] + poison


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = write_onnx(Exact(), GAME, tmp_path_factory.mktemp("models") / "exact.onnx")
    flags = ("--game", "connect_four", "--model", f"connect_four={path}", "--max-batch", 32)
    with ServerProcess(*flags, "--cache-mb", 1, "--device", "cpu") as process:
        yield process


def test_concurrent_clients_get_what_the_library_gives_alone(server):
    def settings(seed):
        return {"simulations": 24, "gumbel_scale": 1, "leaf_batch": [None, 1, 8][seed % 3]}

    def moves(seed):
        return [move for move in random_moves(GAME, seed, 6) if move != "1"]

    def play(seeds):
        with Client(server.address) as client:
            replies = []
            for seed in seeds:
                replies.append(
                    client.search(GAME.name, "", moves(seed), seed=seed, **settings(seed))
                )
                client.evaluate([position(GAME.name, moves=moves(seed + 1))])
                with contextlib.suppress(ServiceError):
                    client.search(GAME.name, simulations=10**5, timeout=0.002)
            return replies

    with ThreadPoolExecutor(12) as pool:
        # Each seed is searched twice, so some of its leaves are cached or duplicated.
        work = [range(client % 6 * 10, client % 6 * 10 + 10) for client in range(12)]
        replies = [reply for replies in pool.map(play, work) for reply in replies]

    searcher = Searcher(GAME, from_network(lambda planes: Exact()(torch.from_numpy(planes))))
    for reply in replies:
        at, config = GAME.position(moves=moves(reply.seed)), GumbelConfig(**settings(reply.seed))
        assert essence(reply) == essence(searcher.search([at], config, [reply.seed])[0])
    assert server.metric("cache_hits_total") > 0
    assert server.metric("collisions_total") > 0


def test_positions_and_tensors_agree(client):
    moves = [random_moves(GAME, seed, 5) for seed in range(70)]
    by_position = client.evaluate([position(GAME.name, moves=each) for each in moves])
    (planes,) = GAME.layout.unpack(GAME.leaves([GAME.position(moves=m) for m in moves]).inputs)
    raw = client.evaluate_tensors(GAME.name, planes)
    logits, values = Exact()(torch.from_numpy(planes))
    assert np.array_equal(raw.logits, logits)
    assert [each.value for each in by_position.evaluations] == values.clamp(-1, 1).tolist()
    priors = np.array([each.priors for each in by_position.evaluations])
    assert priors == pytest.approx(logits.softmax(1).numpy(), abs=1e-6)


def test_output_that_is_not_finite_fails_its_item_alone(client):
    requests = [search_request(GAME.name, moves=moves, simulations=4) for moves in ("1 " * 6, "2")]
    bad, good = client.search_batch(requests)
    assert (bad.code.name, "not finite" in str(bad)) == ("INTERNAL", True)
    assert sum(good.visits) == 4


def test_an_expired_search_leaves_the_queue():
    flags = ("--game", "shogi", "--model", "shogi=uniform")
    with ServerProcess(*flags) as server, Client(server.address) as client:
        with pytest.raises(DeadlineExceededError):
            client.search("shogi", simulations=10**6, leaf_batch=1, timeout=0.3)
        eventually(lambda: server.metric("reserved_bytes") == 0)
        assert 0 < server.metric("leaves_total") < 10**6 / 2
        assert server.metric("queue_jobs") == 0
        assert server.metric("requests_total", method="Search", code="CANCELLED") == 1


def test_a_search_of_a_decided_position_leaves_time_for_other_calls():
    """A step for each simulation would hold the GIL so tightly that hardly a call is read."""
    flags = ("--game", GAME.name, "--model", "connect_four=uniform")
    with ServerProcess(*flags) as server, Client(server.address) as client:
        for settings in ({}, {"leaf_batch": 1}, {"algorithm": "puct"}):
            reply = client.search(GAME.name, moves="4 4 5 5 3", simulations=100_000, **settings)
            assert sum(reply.visits) == 100_000
        assert server.metric("steps_total") < 10_000
