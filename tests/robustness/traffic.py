"""A client that does a little of everything, and checks each answer that it gets."""

import asyncio
import collections
import functools
import random

import grpc
import numpy as np

from leafpool_client import AsyncClient, position, search_request
from leafpool_client.connection import open_channel
from leafpool_client.credentials import Credentials
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_client.v1.leafpool_pb2_grpc import LeafpoolServiceStub
from robustness.malformed import recorded_game

GAMES = ("connect_four", "leduc_poker", "shogi")
ABANDONED = "abandoned"  # by the client, which cannot know whether the server had answered
CUT = "cut"  # in an outage, after the server had accepted the analysis, so it is not retried
HANG_SECONDS = 120
OWN_CONNECTION = (("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0))
LEDUC_MOVES = ("Kh ?", "? Js call", "Qh ? raise call Qs", "? Ks raise raise call Jh call")


def channel_to(server):
    return grpc.aio.insecure_channel(server.address, OWN_CONNECTION)


def balanced_channel(addresses):
    """The channel of an `AsyncClient`, with its retries, but with connections of its own."""

    def insecure(target, options):
        return grpc.aio.insecure_channel(target, [*options, OWN_CONNECTION[0]])

    return open_channel(addresses, Credentials(), insecure, grpc.aio.secure_channel)


def send_everything(server, visitors=6):
    async def send():
        async with channel_to(server) as channel:
            crowd = [Visitor(channel, seed, collections.Counter()) for seed in range(visitors)]
            await asyncio.gather(*(visitor.do_everything() for visitor in crowd))

    asyncio.run(send())


class Visitor:
    """`answers` counts its calls by method and outcome.

    `outages` counts the beginnings and ends of outages, so it is odd during one.
    """

    def __init__(self, channel, seed, answers, outages=lambda: 0):
        self._stub, self._client = LeafpoolServiceStub(channel), AsyncClient(channel)
        self._outages = outages
        self._dice, self._key, self._answers = random.Random(seed), f"visitor {seed % 4}", answers
        self._weights = {
            self.search: 40,
            self.search_batch: 5,
            self.evaluate: 15,
            self.keep_a_tree: 3,
            self.analyze: 4,
            self.self_play: 2,
            self.cancel_a_search: 3,
            self.cancel_a_stream: 3,
            self.miss_a_deadline: 3,
            self.send_bad_input: 10,
        }

    async def act(self):
        (action,) = self._dice.choices(list(self._weights), list(self._weights.values()))
        await asyncio.wait_for(action(), HANG_SECONDS)

    async def do_everything(self):
        for action in self._weights:
            await action()

    async def search(self):
        request = self._request()
        _check(request, await self._stub.Search(request))
        self._answers["Search", "OK"] += 1

    async def search_batch(self):
        requests = [*(self._request() for _ in range(16)), search_request("shogi", "bad")]
        *good, bad = (
            await self._stub.SearchBatch(pb.SearchBatchRequest(requests=requests))
        ).results
        for request, result in zip(requests[:-1], good, strict=True):
            assert not result.HasField("error"), result.error
            _check(request, result.response)
        assert bad.error.code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
        self._answers["SearchBatch", "OK"] += 1

    async def evaluate(self):
        game, rows = self._dice.choice(GAMES), self._dice.randint(1, 8)
        if game == "connect_four" and rows % 2:
            planes = {"shape": [rows, 2, 6, 7], "data": np.ones(rows * 84, "<f4").tobytes()}
            reply = await self._stub.Evaluate(pb.EvaluateRequest(game=game, tensors=[planes]))
            assert reply.tensors[1].shape == [rows]
        else:
            positions = [self._position(game) for _ in range(rows)]
            reply = await self._stub.Evaluate(pb.EvaluateRequest(positions=positions))
            assert len(reply.evaluations) == rows
        self._answers["Evaluate", "OK"] += 1

    async def keep_a_tree(self):
        request = self._request("connect_four")
        request.config.CopyFrom(pb.SearchConfig(tree_key=self._key, limits={"nodes": 64}))
        for _ in range(2):
            assert (await self._stub.Search(request)).action
            self._answers["Search", "OK"] += 1

    async def analyze(self):
        outages, call = self._outages(), await self._analysis()
        await asyncio.sleep(self._dice.uniform(0, 0.02))
        await call.write(pb.AnalyzeRequest(stop={}))
        try:
            updates = [reply.WhichOneof("update") async for reply in call]
        except grpc.RpcError as error:
            was_calm = self._outages() == outages and outages % 2 == 0
            if was_calm or error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            self._answers["Analyze", CUT] += 1
        else:
            assert updates == ["progress"] * (len(updates) - 1) + ["result"]
            self._answers["Analyze", "OK"] += 1

    async def self_play(self):
        games = self._client.self_play(request := self._games(3))
        assert sorted([game.seed async for game in games]) == request.seeds
        self._answers["SelfPlay", "OK"] += 1

    async def cancel_a_search(self):
        await self._abandon("Search", self._stub.Search(self._long_request()))

    async def cancel_a_stream(self):
        if self._dice.random() < 0.5:
            await self._abandon("Analyze", await self._analysis())
        else:
            await self._abandon("SelfPlay", self._stub.SelfPlay(self._games(100)))

    async def miss_a_deadline(self):
        call = self._stub.Search(self._long_request(), timeout=self._dice.uniform(0, 0.01))
        code = (await call.code()).name
        assert code in ("OK", "DEADLINE_EXCEEDED", "CANCELLED"), (code, await call.details())
        self._answers["Search", ABANDONED] += 1

    async def send_bad_input(self):
        code, request = self._dice.choice(_bad_requests())
        call = self._stub.Search(request)
        assert (await call.code()).name == code, await call.details()
        self._answers["Search", code] += 1

    def _position(self, game):
        if game == "leduc_poker":
            return position(game, moves=self._dice.choice(LEDUC_MOVES))
        moves = recorded_game(game, self._dice.randrange(8))[:40]
        return position(game, moves=moves[: self._dice.randrange(len(moves))])

    def _request(self, game=None):
        game = game or self._dice.choice(GAMES)
        config = pb.SearchConfig(seed=self._dice.getrandbits(63), priority=self._dice.randrange(3))
        if game == "leduc_poker" or self._dice.random() < 0.2:
            config.ismcts.determinizations = self._dice.choice((2, 4, 8))
        else:
            config.gumbel.simulations = self._dice.choice((0, 1, 2, 32, 32, 100))
            config.gumbel.gumbel_scale = 1
        return pb.SearchRequest(position=self._position(game), config=config)

    def _long_request(self):
        """Some of these end just as the client gives up."""
        simulations = self._dice.choice((8, 32, 5000))
        return search_request("connect_four", simulations=simulations, leaf_batch=1)

    def _games(self, count):
        start = position(self._dice.choice(GAMES))
        return pb.SelfPlayRequest(position=start, seeds=range(count), max_moves=6, parallel_games=2)

    async def _analysis(self):
        search = pb.SearchRequest(position=self._position(self._dice.choice(GAMES)))
        search.config.limits.memory_bytes = 2**21
        call = _Lenient(self._stub.Analyze())
        await call.write(pb.AnalyzeRequest(start={"search": search, "progress_seconds": 0.01}))
        return call

    async def _abandon(self, method, call):
        await asyncio.sleep(self._dice.choice((0, 0.002, 0.01)))
        call.cancel()
        self._answers[method, ABANDONED] += 1


class _Lenient:
    """An `Analyze` call that may have ended by itself before a command is written."""

    def __init__(self, call):
        self._call, self.cancel = call, call.cancel

    async def write(self, request):
        try:
            await self._call.write(request)
        except (asyncio.InvalidStateError, grpc.RpcError):
            assert self._call.done()

    def __aiter__(self):
        return aiter(self._call)


@functools.cache
def _bad_requests():
    return [
        ("INVALID_ARGUMENT", search_request("shogi", "9/9/9 b - 1")),
        ("INVALID_ARGUMENT", search_request("shogi", moves="7g7f 7g7f")),
        ("INVALID_ARGUMENT", search_request("connect_four", simulations=-1)),
        ("NOT_FOUND", search_request("chess")),
        ("FAILED_PRECONDITION", search_request("connect_four", moves="1 2 1 2 1 2 1")),
    ]


def _check(request, reply):
    config = request.config
    assert reply.seed == config.seed
    assert reply.action in reply.actions
    if reply.stop_reason == pb.STOP_REASON_BUDGET_SPENT:
        assert sum(reply.visits) == config.gumbel.simulations + 8 * config.ismcts.determinizations
    number = reply.model_version.split("@")[0]
    if request.position.game == "connect_four" and number.isdecimal():  # see `constant_network`
        assert reply.root_v_hat == int(number) % 128 / 128


def miscounts(answers, counted):
    """Where the servers' counts of ended calls, by method and code, differ from the clients'.

    An attempt that was retried is counted as UNAVAILABLE, and every other answer must have reached
    its client, unless that had abandoned the call.
    """
    wrong = []
    for method in {method for method, _ in answers}:
        seen, ended = (
            collections.Counter({code: n for (of, code), n in counts.items() if of == method})
            for counts in (answers, counted)
        )
        abandoned, cut = seen.pop(ABANDONED, 0), seen.pop(CUT, 0)
        unavailable, unseen = ended.pop("UNAVAILABLE", 0), ended - seen
        is_explained = unseen.keys() <= {"OK", "CANCELLED"} and unseen.total() <= abandoned
        if not (seen <= ended and is_explained and cut <= unavailable):
            wrong.append((method, seen, ended, abandoned, cut, unavailable))
    return wrong
