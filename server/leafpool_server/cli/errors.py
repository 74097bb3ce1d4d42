"""A failure that the user can act on is one line on stderr, with no traceback."""

import functools
import logging
from collections.abc import Callable
from typing import ParamSpec

import typer

from leafpool_client import ServiceError
from leafpool_server.settings import StartupError
from leafpool_server.training.settings import TrainingError

_Arguments = ParamSpec("_Arguments")


class CommandError(Exception):
    """The command cannot do what its arguments ask."""


def show_warnings() -> None:
    """Print what is logged as a warning, or worse, in the style of the errors."""
    logging.basicConfig(level=logging.WARNING, format="warning: %(message)s")


def reporting_errors(command: Callable[_Arguments, None]) -> Callable[_Arguments, None]:
    """`command`, with status 1 and a message in place of each expected exception."""

    @functools.wraps(command)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except (CommandError, ServiceError, StartupError, TrainingError) as error:
            typer.echo(f"error: {' '.join(str(error).splitlines())}", err=True)
            raise typer.Exit(1) from None

    return run
