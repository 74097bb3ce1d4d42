"""A guard for reading a blocking call that streams both ways."""

import threading

import grpc


def first_answer(call: grpc.Call) -> threading.Event:
    """Return an event to wait for before the first read.

    If a server dies before its first reply and the retries run out, gRPC gives the status but ends
    neither a read nor a wait for the headers. So the event is set when either has come.
    """
    answered = threading.Event()

    def await_headers() -> None:
        call.initial_metadata()
        answered.set()

    threading.Thread(target=await_headers, daemon=True).start()
    if not call.add_callback(answered.set):
        answered.set()
    return answered
