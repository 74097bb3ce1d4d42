"""What the fleet makes of its servers' replies. Stand-ins for clients give them."""

import threading

import pyarrow as pa
import pytest

from leafpool_client.errors import UnavailableError
from leafpool_client.selfplay import SelfPlayError, fleet, play
from leafpool_client.v1 import leafpool_pb2 as pb
from support.game_columns import columns_reply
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
    most = 2 + fleet.STREAMS_PER_SERVER  # one was read, one is queued, and each stream holds one
    eventually(lambda: len(sent) >= most)
    next(iter(threads)).join(0.1)
    assert len(sent) == most
    batches.close()
    eventually(lambda: not any(thread.is_alive() for thread in threads))
