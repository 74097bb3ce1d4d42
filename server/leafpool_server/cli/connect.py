"""A client for a command: of the user's server, or of one that it starts."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator

import grpc
import typer
from rich.console import Console

from leafpool_client import CHANNEL_OPTIONS, Client, UnavailableError
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_server.cli.child_server import child_server
from leafpool_server.cli.errors import CommandError, show_warnings
from leafpool_server.cli.hardware_flags import HardwareFlags
from leafpool_server.settings import INT8, Settings


def connect(
    server: str | None, game: str, model: str, hardware: HardwareFlags
) -> contextlib.AbstractContextManager[Client]:
    """A client of `server`, or else of an embedded server for `game` alone."""
    if server:
        hardware.refuse_with_server()
        return remote_client(server)
    return embedded_client(own_settings(game, model, hardware))


def own_settings(game: str, model: str, hardware: HardwareFlags) -> Settings:
    """Return the settings of a server that serves one game to one command."""
    models = {game: model} if model else {}
    return dataclasses.replace(hardware.settings(), games=(game,), models=models)


def embedded_client(
    settings: Settings, *, describe: bool = True
) -> contextlib.AbstractContextManager[Client]:
    """A client of a warm server in this process, which stops with the block.

    A caller that turns `describe` off calls `describe_int8` itself, once it has the right model.
    """
    show_warnings()
    return _own_client(_embedded_server(settings), settings, describe=describe)


def child_client(settings: Settings) -> contextlib.AbstractContextManager[Client]:
    """The same, with the server in a child process."""
    return _own_client(child_server(settings), settings, describe=True)


def describe_int8(settings: Settings, models: Iterable[pb.ModelInfo]) -> None:
    """Print the description of each network in int8, since it tells the loss of accuracy."""
    if settings.precision == INT8:
        for model in models:
            if model.version not in ("uniform", "playouts"):
                typer.echo(f"{model.game}: {model.description}", err=True)


@contextlib.contextmanager
def remote_client(address: str) -> Iterator[Client]:
    with Client(address) as client:
        try:
            yield client
        except UnavailableError as error:
            raise CommandError(f"the server at {address} is not available: {error}") from None


@contextlib.contextmanager
def _embedded_server(settings: Settings) -> Iterator[str]:
    from leafpool_server.server import embedded

    with embedded(settings) as address:
        yield address


@contextlib.contextmanager
def _own_client(
    server: contextlib.AbstractContextManager[str], settings: Settings, *, describe: bool
) -> Iterator[Client]:
    with contextlib.ExitStack() as stack:
        with Console(stderr=True).status(
            "Starting a server (the first start compiles its kernels)"
        ):
            address = stack.enter_context(server)
        # gRPC would send even this loopback traffic to a proxy that the environment names.
        direct = (*CHANNEL_OPTIONS, ("grpc.enable_http_proxy", 0))
        client = Client(stack.enter_context(grpc.insecure_channel(address, direct)))
        if describe:
            describe_int8(settings, client.list_models())
        yield client
