"""Both clients against a server process. Each test that takes `connect` runs once for each."""

import asyncio
import contextlib
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import leafpool_client as lc
from leafpool_client.v1 import leafpool_pb2 as pb
from support.ports import refusing_address
from support.server import eventually

WIN_AT_4 = "4 1 4 1 4 2"
ENDLESS = {"simulations": 1_000_000, "leaf_batch": 1}


class Blocking:
    """An `AsyncClient` whose methods each run to their end."""

    def __init__(self, runner, address):
        async def create():
            return lc.AsyncClient(address)

        self._runner, self._client = runner, runner.run(create())

    def __getattr__(self, name):
        method = getattr(self._client, name)
        return lambda *args, **kwargs: self._runner.run(method(*args, **kwargs))


@pytest.fixture(params=["sync", "asyncio"])
def connect(request):
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:

        def connect(address):
            client = lc.Client(address) if request.param == "sync" else Blocking(runner, address)
            return stack.enter_context(contextlib.closing(client))

        yield connect


@pytest.fixture
def client(connect, server):
    return connect(server.address)


@pytest.mark.parametrize("moves", [[4, 1, "4", 1, 4, 2], np.array([4, 1, 4, 1, 4, 2])])
def test_a_move_may_be_an_integer(client, moves):
    assert lc.position("connect_four", moves=moves) == lc.position("connect_four", moves=WIN_AT_4)
    assert client.search("connect_four", moves=moves, seed=0).action == "4"
    assert client.inspect("connect_four", "", moves) == client.inspect("connect_four", "", WIN_AT_4)


def test_search(client):
    reply = client.search("connect_four", moves=WIN_AT_4, simulations=50, seed=7)
    assert (reply.action, reply.seed, sum(reply.visits)) == ("4", 7, 50)


def test_zero_differs_from_unset(client):
    reply = client.search("shogi", simulations=0, seed=0)
    assert (reply.stats.simulations, reply.seed) == (0, 0)
    assert client.search("shogi", simulations=None).stats.simulations == 32


def test_a_ready_request_is_the_same_as_its_arguments(client):
    arguments = {"moves": ["7g7f"], "seed": np.uint64(3), "gumbel_scale": 1}
    ready = client.search(lc.search_request("shogi", **arguments))
    assert ready.policy == client.search("shogi", **arguments).policy
    with pytest.raises(TypeError, match="takes no other argument"):
        client.search(lc.search_request("shogi"), simulations=8)


def test_a_bad_item_of_a_batch_fails_alone(client):
    games = [("connect_four", WIN_AT_4), ("shogi", "7g7e"), ("chess", ""), ("shogi", "7g7f")]
    won, illegal, unknown, opening = client.search_batch(
        lc.search_request(game, moves=moves) for game, moves in games
    )
    assert (won.action, len(opening.actions)) == ("4", 30)
    assert isinstance(illegal, lc.InvalidArgumentError)
    assert "7g7e" in illegal.message
    assert isinstance(unknown, lc.NotFoundError)


def test_evaluate(client):
    reply = client.evaluate(lc.position("connect_four", moves="1" * n) for n in (0, 1))
    assert [list(each.priors) for each in reply.evaluations] == [pytest.approx([1 / 7] * 7)] * 2


def test_tensors_may_exceed_grpc_s_default_message_size(client):
    inputs = np.zeros((512, 62, 9, 9), bool), np.zeros((512, 57, 9, 9))
    logits, values, version = client.evaluate_tensors("shogi", *inputs)
    assert (logits.shape, values.shape, version) == ((512, 2187), (512,), "uniform")
    assert logits.nbytes > 4 * 2**20


def test_inspect(client):
    reply = client.inspect("connect_four", moves=f"{WIN_AT_4} 4")
    assert (reply.outcome.winner, reply.outcome.rule, reply.actions) == (0, "four_in_a_row", [])


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"moves": "8"}, lc.InvalidArgumentError, r"moves\[0\]"),
        ({"c_scale": -1}, lc.InvalidArgumentError, "c_scale"),
        ({"model": "nope"}, lc.NotFoundError, "nope.*uniform"),
        ({"moves": f"{WIN_AT_4} 4"}, lc.GameOverError, "four in a row"),
        ({**ENDLESS, "timeout": 0.05}, lc.DeadlineExceededError, "(?i)deadline"),
    ],
)
def test_each_status_has_its_exception(client, arguments, kind, message):
    with pytest.raises(kind, match=message) as raised:
        client.search("connect_four", **arguments)
    copy = pickle.loads(pickle.dumps(raised.value))  # as a worker process would return it
    assert (type(copy), copy.code, copy.message) == (kind, kind.code, str(raised.value))


def test_a_misspelt_option_is_named(client):
    with pytest.raises(ValueError, match="simulation"):
        client.search("shogi", simulation=8)


@pytest.mark.slow
def test_readiness(connect, server):
    connect(server.address).wait_until_ready()
    with refusing_address() as address:
        client = connect(address)
        with pytest.raises(lc.UnavailableError):
            client.search("shogi")
        with pytest.raises(lc.DeadlineExceededError, match=r"not ready within 0\.2 s"):
            client.wait_until_ready(0.2)


def test_threads_share_a_client(server):
    with lc.Client(server.address) as client, ThreadPoolExecutor(8) as pool:
        seeds = pool.map(lambda seed: client.search("connect_four", seed=seed).seed, range(32))
        assert list(seeds) == list(range(32))


def test_a_borrowed_channel_stays_open(server):
    with grpc.insecure_channel(server.address) as channel:
        lc.Client(channel).close()
        assert lc.Client(channel).inspect("shogi").players == ["Black", "White"]


def test_cancelling_a_task_cancels_its_call(server):
    def cancelled_calls():
        return server.metric("requests_total", method="Search", code="CANCELLED")

    async def cancel_one():
        async with lc.AsyncClient(server.address) as client:
            task = asyncio.create_task(client.search("connect_four", **ENDLESS))
            await asyncio.to_thread(eventually, lambda: server.metric("reserved_bytes") > 0)
            task.cancel()
            await asyncio.to_thread(eventually, lambda: cancelled_calls() > before)
            assert task.cancelled()

    eventually(lambda: server.metric("reserved_bytes") == 0)
    before = cancelled_calls()
    asyncio.run(cancel_one())


def test_the_clients_have_the_same_methods():
    def methods(kind):
        public = {name: method for name, method in vars(kind).items() if name[0] != "_"}
        return {name: inspect.signature(method).parameters for name, method in public.items()}

    assert methods(lc.AsyncClient) == methods(lc.Client)
    assert methods(lc.AsyncAnalysis) == methods(lc.Analysis)


def test_list_models(client):
    defaults = {model.game: model.version for model in client.list_models() if model.is_default}
    assert defaults["shogi"] == defaults["connect_four"] == "uniform"


def test_limits_and_ismcts_settings_reach_the_server(client):
    reply = client.search("shogi", nodes=100, lines=3)
    assert (reply.stop_reason, len(reply.analysis.lines)) == (pb.STOP_REASON_NODE_LIMIT, 3)
    reply = client.search("leduc_poker", moves="Kh ?", determinizations=3, root_selection="visit")
    assert (sum(reply.visits), list(reply.diagnostics.rounds)) == (24, [])
