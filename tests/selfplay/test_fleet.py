"""What the fleet makes of its servers' replies. Stand-ins for clients give them."""

import itertools
import signal
import threading
import time

import grpc
import pyarrow as pa
import pytest

from leafpool_client.errors import UnavailableError, from_status
from leafpool_client.selfplay import (
    NoServerError,
    SelfPlayError,
    fleet,
    open_run,
    play,
    play_in_ticks,
    record,
)
from leafpool_client.v1 import leafpool_pb2 as pb
from support.game_columns import columns_reply
from support.selfplay import games_in
from support.server import eventually


class StandIn:
    def __init__(self, replies):
        self._replies = replies

    def self_play(self, request):
        assert request.columns
        yield from self._replies(list(request.seeds))


def reply_of(seeds):
    return columns_reply([pb.SelfPlayResponse(seed=seed) for seed in seeds])


def stream_of(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return pb.SelfPlayResponse(games=sink.getvalue().to_pybytes())


def played_by(replies, games=8):
    return play({"gpu1": StandIn(replies)}, pb.SelfPlayRequest(), range(games), wait_seconds=60)


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        (lambda seeds: [pb.SelfPlayResponse(seed=seeds[0])], "gpu1 runs an older .*: upgrade it"),
        (lambda _: [pb.SelfPlayResponse(games=b"no Arrow")], "cannot read the games from gpu1"),
        (lambda _: [stream_of(pa.table({"seed": []}))], "gpu1"),
        (lambda seeds: [stream_of(pa.table({"seed": seeds}))], "from gpu1 lack decisions, moves"),
        (lambda seeds: [reply_of(seeds[:1] * 2)], "gpu1 sent a game twice"),
        (lambda _: [reply_of([99])], "one not asked for"),
        (lambda seeds: [reply_of(seeds[:1])], "gpu1 ended a call with 3 games unplayed"),
    ],
)
def test_a_wrong_reply_names_its_server(replies, message):
    with pytest.raises(SelfPlayError, match=message):
        list(played_by(replies))


def test_only_the_games_that_did_not_come_are_asked_for_again():
    def replies(seeds):
        yield reply_of(seeds[-3:])
        raise UnavailableError("the server is gone")

    seeds = [seed for batch in played_by(replies, games=10) for seed in batch.seeds()]
    assert sorted(seeds) == list(range(10))


@pytest.mark.parametrize("limit", ["MAX_UNREAD_BYTES", "MAX_UNREAD_REPLIES"])
def test_a_slow_reader_stops_the_streams_and_closing_ends_them(monkeypatch, limit):
    monkeypatch.setattr(fleet, limit, 1)
    sent, threads = [], set()

    def replies(seeds):
        threads.add(threading.current_thread())
        for seed in seeds:
            sent.append(seed)
            yield reply_of([seed])

    batches = played_by(replies, games=100)
    next(batches)
    most = 2 + fleet.STREAMS_PER_SERVER  # One was read, and each stream may overshoot by one.
    eventually(lambda: len(sent) >= 2)
    next(iter(threads)).join(0.1)
    assert len(sent) <= most
    batches.close()
    eventually(lambda: not any(thread.is_alive() for thread in threads))


def seeds_of(batches):
    return sorted(seed for batch in batches if batch for seed in batch.seeds())


def one_by_one(seeds):
    return (reply_of([seed]) for seed in seeds)


def test_a_slow_reader_is_no_stall(monkeypatch, caplog):
    monkeypatch.setattr(fleet, "MAX_UNREAD_REPLIES", 1)
    batches = play({"gpu1": StandIn(one_by_one)}, pb.SelfPlayRequest(), range(20), 0, 1)
    first = next(batches)
    time.sleep(1.5)
    assert seeds_of([first, *batches]) == list(range(20))
    assert not caplog.records


def test_the_first_game_of_a_seed_counts_when_a_stalled_server_wakes(caplog):
    woken, answered = threading.Event(), threading.Semaphore(0)

    def sleeper(seeds):
        woken.wait()
        yield reply_of(seeds)
        answered.release()

    def helper(seeds):
        if "sleeper has left" not in caplog.text:
            yield reply_of(seeds)
            return
        yield reply_of(seeds[:1])
        woken.set()
        answered.acquire()
        yield reply_of(seeds[1:])

    servers = {"sleeper": StandIn(sleeper), "helper": StandIn(helper)}
    assert seeds_of(play(servers, pb.SelfPlayRequest(), range(40), 60, 0.5)) == list(range(40))
    assert woken.is_set()


def test_a_server_that_hangs_after_each_restart_does_not_keep_the_seeds():
    def relapsing(_):
        time.sleep(0.1)
        yield pb.SelfPlayResponse(progress=True)
        raise UnavailableError("the model hangs")

    servers = {"sick": StandIn(relapsing), "sound": StandIn(one_by_one)}
    assert seeds_of(play(servers, pb.SelfPlayRequest(), range(40), 600)) == list(range(40))


def test_a_game_that_always_fails_ends_the_run_with_one_warning_for_each_server(caplog):
    def failing(_):
        yield pb.SelfPlayResponse(progress=True)
        raise from_status(grpc.StatusCode.INTERNAL, "the value is NaN")

    servers = dict.fromkeys(("gpu1", "gpu2"), StandIn(failing))
    with pytest.raises(NoServerError, match="8 games: gpu1: the value is NaN; gpu2: the value"):
        list(play(servers, pb.SelfPlayRequest(), range(8), wait_seconds=0.5))
    for name in servers:
        assert caplog.text.count(f"{name} has left") == 1
        assert caplog.text.count(f"{name} is left out") == 1


@pytest.mark.parametrize("ending", [KeyboardInterrupt, SelfPlayError])
def test_a_signal_or_an_error_first_writes_even_the_unread_games(tmp_path, ending):
    sent, go_on = threading.Barrier(fleet.STREAMS_PER_SERVER + 1), threading.Event()

    def replies(seeds):
        yield from one_by_one(seeds[1:])
        sent.wait()
        go_on.wait()  # Then the call ends with a game unplayed, which is an error.

    def start(stop):
        ticks = play_in_ticks(
            {"gpu1": StandIn(replies)}, pb.SelfPlayRequest(), range(10), 0, 60, stop
        )
        first = next(ticks)
        sent.wait()
        if ending is KeyboardInterrupt:
            signal.raise_signal(signal.SIGINT)
        else:
            go_on.set()
            time.sleep(0.1)
        yield from itertools.chain([first], ticks)

    with open_run(tmp_path, {}) as run, pytest.raises(ending):
        record(run, start, shard_games=100, shard_seconds=600)
    go_on.set()
    assert [game["seed"] for game in games_in(tmp_path)] == [1, 2, 3, 4, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("asked", "name"),
    [
        ({"play": {"temperature": 1, "opening_plies": 0}}, "temperature"),
        ({"starts": [{}]}, "starts"),
        ({"config": {"puct": {}}}, "puct"),
        ({"config": {"gumbel": {"random_symmetry": True}}}, "random_symmetry"),
    ],
)
def test_a_server_that_would_ignore_a_setting_is_refused(asked, name):
    old = {"gpu1": StandIn(lambda seeds: [reply_of(seeds)])}
    with pytest.raises(SelfPlayError, match=f"gpu1 runs an older .* not know {name}: upgrade it"):
        list(play(old, pb.SelfPlayRequest(**asked), range(4), 0))
