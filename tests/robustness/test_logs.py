"""What the log says of a failure, and what a client cannot do to it."""

import json
import logging
import os

import grpc
import pytest
from google.protobuf.json_format import ParseDict

from leafpool_client import position, search_request
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_server import logs
from support.server import eventually

FORGERY = 'x"\n2030-01-01T00:00:00.000Z ERROR forged\r\x1b[2J\u2028\u202e'


def record_of(server, send):
    """The last record of a request that failed while `send` ran."""
    before = len(server.records)
    send()
    return eventually(lambda: [each for each in server.records[before:] if "request" in each])[-1]


def search(**options):
    return search_request("connect_four", moves="4 4 3", gumbel_scale=1, **options)


def analysis(server, request):
    return server.stub.Analyze(iter([pb.AnalyzeRequest(start={"search": request})]))


@pytest.mark.parametrize("seed", [None, 2**64 - 1])
@pytest.mark.parametrize("method", ["Search", "SearchBatch", "Analyze"])
def test_a_failed_search_is_logged_with_its_seed(faulty, method, seed):
    sent = search(seed=seed, simulations=9)
    send = {
        "Search": lambda: faulty.stub.Search.future(sent).code(),
        "SearchBatch": lambda: faulty.stub.SearchBatch(pb.SearchBatchRequest(requests=[sent])),
        "Analyze": lambda: analysis(faulty, sent).code(),
    }
    with faulty.fault("out_of_memory"):
        record = record_of(faulty, send[method])
    assert (record["level"], record["method"], record["code"]) == ("error", method, "INTERNAL")
    fields = record["request"]["start"]["search"] if method == "Analyze" else record["request"]
    logged = ParseDict(fields, pb.SearchRequest())
    assert logged == search(seed=seed or logged.config.seed, simulations=9)
    assert faulty.stub.Search(logged).seed == logged.config.seed


def test_the_logged_seed_is_the_one_that_was_drawn(faulty):
    call = faulty.stub.Analyze(iter([pb.AnalyzeRequest(start={"search": search(prove=False)})]))
    seed = next(call).progress.seed
    record = record_of(faulty, call.cancel)
    assert record["request"]["start"]["search"]["config"]["seed"] == str(seed)


def test_of_self_play_only_the_game_that_failed_is_logged(faulty):
    request = pb.SelfPlayRequest(position=position("connect_four"), seeds=[7, 8], parallel_games=1)
    with faulty.fault("out_of_memory"):
        record = record_of(faulty, lambda: faulty.stub.SelfPlay(request).code())
    assert record["request"]["seeds"] == ["7"]


def test_a_clients_text_comes_back_as_it_was_and_a_large_request_is_left_out(faulty):
    def logged(start):
        request = search_request("connect_four", start)
        return record_of(faulty, lambda: faulty.stub.Search.future(request).code())["request"]

    assert logged(FORGERY)["position"]["start"] == FORGERY
    assert logged("x" * 10**6).startswith("left out: 1000")


def test_a_damaged_message_is_logged_without_a_request(faulty):
    call = faulty.channel.unary_unary("/leafpool.v1.LeafpoolService/Inspect").future(b"\xff")
    assert call.code() == grpc.StatusCode.INVALID_ARGUMENT
    faulty.await_log("the message is no InspectRequest")


def log_record(message, line=1, **options):
    return logging.makeLogRecord({"msg": message, "levelname": "INFO", "lineno": line, **options})


def test_in_text_no_client_can_start_a_line():
    error = (ValueError, ValueError(FORGERY), None)
    record = log_record(FORGERY, fields={"error": FORGERY}, exc_info=error)
    first, *others = logs.TextFormatter().format(record).splitlines()
    assert all(line.isprintable() for line in (first, *others))
    assert {line[:4] for line in others} == {"    "}
    assert json.loads(first.partition(" error=")[2]) == FORGERY


def test_a_flood_is_cut_and_counted_and_hides_no_other_record(tmp_path):
    now = [0]
    with (tmp_path / "log").open("w") as file:
        handler = logs.RationedHandler(file.fileno(), clock=lambda: now[0])
        handler.setFormatter(logs.JsonFormatter())
        for _ in range(1000):
            handler.handle(log_record("x" * 1000))
        handler.handle(log_record("rare", line=2))
        now[0] += 1
        handler.handle(log_record("later"))
        eventually(lambda: "later" in (tmp_path / "log").read_text())
    *flood, rare, later = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert len(flood) == pytest.approx(logs.BURST_BYTES / 1000, rel=0.1)
    assert (rare["message"], later["dropped_before"]) == ("rare", 1000 - len(flood))


def test_a_reader_that_stalls_does_not_stall_the_caller():
    reading, writing = os.pipe()
    handler = logs.RationedHandler(writing)
    for line in range(2 * logs.MAX_UNWRITTEN_LINES):
        handler.handle(log_record("x" * 999, line))
    with open(reading, "rb") as pipe:
        for _ in range(logs.MAX_UNWRITTEN_LINES):
            assert len(pipe.readline()) == 1000
        handler.flush()


def test_the_log_goes_on_after_a_write_has_failed(tmp_path):
    path = tmp_path / "log"
    path.touch()
    with path.open() as unwritable, path.open("w") as writable:
        handler = logs.RationedHandler(unwritable.fileno())
        handler.handle(logging.makeLogRecord({"msg": "lost"}))
        handler.flush()
        os.dup2(writable.fileno(), unwritable.fileno())
        handler.handle(logging.makeLogRecord({"msg": "written"}))
        eventually(lambda: path.read_text().endswith("written\n"), timeout=10)


def test_clients_that_leave_as_their_replies_are_sent_cause_no_error(faulty):
    request = pb.InspectRequest(position=position("connect_four"))
    before = len(faulty.records)
    for _ in range(20):
        calls = [faulty.stub.Inspect.future(request, timeout=n / 20_000) for n in range(200)]
        for call in calls:
            call.code()
    record_of(faulty, lambda: faulty.stub.Search.future(search_request("no_such_game")).code())
    assert [each for each in faulty.records[before:] if each["level"] == "error"] == []
