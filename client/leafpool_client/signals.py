"""Ctrl-C and SIGTERM, which both ask a run to save its work and end."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def handling_stops(handler: Callable[[int], object]) -> Iterator[None]:
    """Call `handler` with the number of each stop signal that comes within the block.

    Python gives signals to the main thread alone, so on another this does nothing. A signal that
    is ignored stays so, as a shell arranges for Ctrl-C in a background job.
    """
    before = {}
    try:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if signal.getsignal(number) != signal.SIG_IGN:
                    before[number] = signal.signal(number, lambda got, _: handler(got))
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextlib.contextmanager
def deferring_stops() -> Iterator[threading.Event]:
    """Yield an event that a stop signal sets. The signal takes effect when the block has ended."""
    stop, numbers = threading.Event(), []

    def defer(number: int) -> None:
        numbers.append(number)
        if len(numbers) == 1:  # A second signal may come while `set` holds the event's lock.
            stop.set()

    try:
        with handling_stops(defer):
            yield stop
    finally:
        if numbers:
            signal.raise_signal(numbers[0])
