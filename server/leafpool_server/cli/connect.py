"""A client for a command: of the user's server, or of one that it starts."""

import contextlib
from collections.abc import Iterator

import grpc
from rich.console import Console

from leafpool_client import CHANNEL_OPTIONS, Client, UnavailableError
from leafpool_server.cli.child_server import child_server
from leafpool_server.cli.errors import CommandError, show_warnings
from leafpool_server.settings import AUTO_DEVICE, Settings


def connect(
    server: str | None, game: str, model: str, device: str
) -> contextlib.AbstractContextManager[Client]:
    """A client of `server`, or else of an embedded server for `game` alone."""
    check_device(server, device)
    return remote_client(server) if server else embedded_client(own_settings(game, model, device))


def check_device(server: object, device: str) -> None:
    if server and device != AUTO_DEVICE:
        raise CommandError("--device has no effect with --server, which has chosen its own")


def own_settings(game: str, model: str, device: str) -> Settings:
    """For a server that serves one command."""
    models = {game: model} if model else {}
    return Settings(games=(game,), models=models, devices=(device,), metrics_port=None)


def embedded_client(settings: Settings) -> contextlib.AbstractContextManager[Client]:
    """A client of a warm server in this process, which stops with the block."""
    show_warnings()
    return _own_client(_embedded_server(settings))


def child_client(settings: Settings) -> contextlib.AbstractContextManager[Client]:
    """The same, with the server in a child process."""
    return _own_client(child_server(settings))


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
def _own_client(server: contextlib.AbstractContextManager[str]) -> Iterator[Client]:
    with contextlib.ExitStack() as stack:
        with Console(stderr=True).status(
            "Starting a server (the first start compiles its kernels)"
        ):
            address = stack.enter_context(server)
        # gRPC would send even this loopback traffic to a proxy that the environment names.
        direct = (*CHANNEL_OPTIONS, ("grpc.enable_http_proxy", 0))
        yield Client(stack.enter_context(grpc.insecure_channel(address, direct)))
