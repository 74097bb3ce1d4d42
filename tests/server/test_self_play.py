"""The `SelfPlay` stream of a real server."""

import grpc
import pytest

from leafpool_client import position
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_client.v1.leafpool_pb2_grpc import LeafpoolServiceStub
from support.server import ServerProcess, eventually


@pytest.fixture(scope="module")
def stub(server):
    with grpc.insecure_channel(server.address) as channel:
        yield LeafpoolServiceStub(channel)


NO_OPENING = {"opening_plies": 0}


def request(game="connect_four", moves="", seeds=(1, 2, 3), **fields):
    return pb.SelfPlayRequest(position=position(game, moves=moves), seeds=seeds, **fields)


def play(stub, *arguments, **fields):
    return sorted(stub.SelfPlay(request(*arguments, **fields)), key=lambda game: game.seed)


@pytest.mark.parametrize("game", ["connect_four", "leduc_poker"])
def test_each_decision_is_the_search_that_its_record_describes(stub, game):
    for record in play(stub, game):
        end = stub.Inspect(pb.InspectRequest(position=record.position))
        assert record.outcome.rule == end.outcome.rule
        assert record.outcome.value == end.outcome.value * (-1 if end.mover else 1)
        for decision in record.decisions:
            at = position(game, moves=record.position.moves[: decision.ply])
            record.config.seed = decision.search.seed
            again = stub.Search(pb.SearchRequest(position=at, config=record.config))
            assert again.policy == decision.search.policy
            assert again.action == record.position.moves[decision.ply]
            assert stub.Inspect(pb.InspectRequest(position=at)).mover == decision.mover


@pytest.mark.parametrize("game", ["connect_four", "leduc_poker"])
def test_a_seed_decides_its_game(stub, game):
    together, in_turn = (play(stub, game, seeds=range(30), parallel_games=n) for n in (30, 1))
    assert [each.seed for each in together] == list(range(30))
    assert [each.position for each in together] == [each.position for each in in_turn]
    assert len({tuple(each.position.moves) for each in together}) > 20


def test_settings_are_resolved_with_noise_on(stub):
    (record,) = play(stub, seeds=[0], config={"gumbel": {"simulations": 8}})
    gumbel = record.config.gumbel
    assert (gumbel.simulations, gumbel.gumbel_scale, gumbel.c_visit) == (8, 1, 50)
    assert {sum(decision.search.visits) for decision in record.decisions} == {8}

    visit = {"ismcts": {"root_selection": "ROOT_SELECTION_VISIT"}}
    ismcts = play(stub, "leduc_poker", config=visit)[0].config.ismcts
    assert (ismcts.dirichlet_fraction, ismcts.policy_target) == (0.25, pb.POLICY_TARGET_VISIT)


def test_the_fixed_hidden_search_plays_from_before_the_deal(stub):
    games = play(stub, "leduc_poker", config={"ismcts": {"fixed_hidden": True}})
    assert [bool(game.decisions) and game.config.ismcts.fixed_hidden for game in games] == [
        True
    ] * 3


def test_an_explicit_zero_turns_the_noise_off(stub):
    games = play(stub, config={"gumbel": {"gumbel_scale": 0}}, play=NO_OPENING)
    assert len({tuple(game.position.moves) for game in games}) == 1


def test_the_move_limit_counts_from_the_opening(stub):
    (record,) = play(stub, "shogi", "7g7f", seeds=[0], max_moves=5)
    assert [decision.ply for decision in record.decisions] == [1, 2, 3, 4, 5]
    assert record.outcome == pb.Outcome(rule="move_limit")


def test_repetition_ends_a_game(stub):
    bare_kings = position("shogi", "4k4/9/9/9/9/9/9/9/4K4 b - 1")
    config = {"gumbel": {"gumbel_scale": 0}}
    (record,) = stub.SelfPlay(pb.SelfPlayRequest(position=bare_kings, seeds=[0], config=config))
    assert record.outcome == pb.Outcome(rule="repetition")


@pytest.mark.parametrize("algorithm", ["gumbel", "ismcts"])
def test_progress_is_reported_within_one_long_search(stub, algorithm):
    long = {"config": {algorithm: {"simulations": 10**5}}, "seeds": [0], "columns": True}
    replies = stub.SelfPlay(request(progress_seconds=0.01, play=NO_OPENING, **long))
    assert [next(replies) for _ in range(3)] == [pb.SelfPlayResponse(progress=True)] * 3
    replies.cancel()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"seeds": []}, "seeds: give 1 to"),
        ({"max_moves": 0}, "max_moves: 0"),
        ({"parallel_games": 10**6}, "parallel_games: 1000000"),
        ({"config": {"limits": {"seconds": 1}}}, "config.limits: "),
        ({"progress_seconds": 1}, "progress_seconds: it needs columns"),
        ({"progress_seconds": 0, "columns": True}, "progress_seconds: 0.0 is below"),
        ({"progress_seconds": float("nan"), "columns": True}, "progress_seconds: nan"),
        ({"config": {"seed": 1}}, "config.seed: "),
        ({"config": {"gumbel": {"c_scale": -1}}}, "config.gumbel.c_scale: "),
        ({"game": "leduc_poker", "config": {"gumbel": {}}}, "use ismcts"),
        ({"moves": "1 2 1 2 1 2 1"}, "the game is over"),
    ],
)
def test_a_bad_request(stub, fields, message):
    with pytest.raises(grpc.RpcError, match=message):
        play(stub, **fields)


@pytest.mark.slow
def test_back_pressure_a_full_queue_and_shutdown():
    flags = ("--game", "shogi", "--model", "shogi=uniform", "--max-queue", 2)
    # gRPC would otherwise widen its window to take in many megabytes.
    options = [("grpc.http2.bdp_probe", 0)]
    with ServerProcess(*flags) as server, grpc.insecure_channel(server.address, options) as channel:
        stub = LeafpoolServiceStub(channel)
        assert len(play(stub, "shogi", seeds=range(6), max_moves=3)) == 6

        games = stub.SelfPlay(request("shogi", seeds=range(10**5), max_moves=40, parallel_games=2))
        next(games)
        counts = []

        def has_paused():
            counts.append(server.metric("simulations_total"))
            return len(set(counts[-15:])) == 1 < len(counts) - 15

        eventually(has_paused)
        assert counts[-1] < 100 * 40 * 32
        server.process.terminate()
        with pytest.raises(grpc.RpcError) as failure:
            list(games)
        assert failure.value.code() == grpc.StatusCode.UNAVAILABLE
        assert server.process.wait(60) == 0
