"""How a command that can be resumed ends on Ctrl-C or SIGTERM."""

import contextlib
import signal
from collections.abc import Callable, Iterator

import typer

from leafpool_client.signals import handling_stops

SIGNAL_STATUS = 128  # A shell reports this plus the signal's number.


@contextlib.contextmanager
def resumable(saved: Callable[[], str]) -> Iterator[None]:
    """Leave the block on either signal, and then say what is `saved` and how to go on."""
    numbers = []

    def interrupt(number: int) -> None:
        numbers.append(number)
        raise KeyboardInterrupt

    try:
        with handling_stops(interrupt):
            yield
    except KeyboardInterrupt:
        stop = signal.Signals(numbers[0] if numbers else signal.SIGINT)
        typer.echo(f"Stopped by {stop.name}. {saved()} Run the same command to resume.", err=True)
        raise typer.Exit(SIGNAL_STATUS + stop) from None
