"""The life of a server: listen, load, serve, drain."""

import asyncio
import contextlib
import dataclasses
import logging
import os
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future

import grpc
import prometheus_client
import uvloop
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from leafpool_client.connection import MAX_MESSAGE_BYTES
from leafpool_server import access
from leafpool_server.catalog import Catalog, defaults
from leafpool_server.engine import Memory
from leafpool_server.health import Health
from leafpool_server.interpreter import tuned_interpreter
from leafpool_server.metrics import Metrics
from leafpool_server.rpc import SERVICE, Service, add_service
from leafpool_server.settings import MEGABYTE, Settings, StartupError

logger = logging.getLogger(__name__)

EXCLUSIVE_PORT = ("grpc.so_reuseport", 0)  # or a second server would silently share the port
MAX_UNREAD_CALLS = 2**17
SERVER_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    # By default gRPC answers CANCELLED once 1,000 calls wait for the event loop, or after 30 s.
    ("grpc.server.max_pending_requests", MAX_UNREAD_CALLS),
    ("grpc.server.max_pending_requests_hard_limit", MAX_UNREAD_CALLS),
    ("grpc.server_max_unrequested_time_in_server", 600),
    ("grpc.keepalive_time_ms", 120_000),  # ends the searches of a client that has lost power
    EXCLUSIVE_PORT,
)
# So far into the grace period, searches with limits answer with what they have.
HURRY_AFTER_SHARE = 0.75
EXIT_SECONDS = 8  # after the grace period


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM, which it takes over once warm. Only for the main thread."""

    async def until_signal() -> None:
        stop, ready = asyncio.Event(), Future[str]()

        def take_over_signals(_: object) -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)

        ready.add_done_callback(take_over_signals)
        await Server(settings, on_drain=deadline.start).run(stop, ready)

    deadline = threading.Timer(settings.grace_seconds + EXIT_SECONDS, _abandon_threads)
    deadline.daemon = True
    uvloop.run(until_signal())


def _abandon_threads() -> None:
    """Python would wait for ever for a thread that hangs in a model."""
    logger.critical("the server has not stopped in time, so it exits at once")
    logging.shutdown()
    os._exit(1)


@contextlib.contextmanager
def embedded(settings: Settings) -> Iterator[str]:
    """A warm server on a thread of this process, on a free loopback port. Yields its address."""
    settings = dataclasses.replace(settings, host="127.0.0.1", port=0, grace_seconds=0)
    loop, stop = uvloop.new_event_loop(), asyncio.Event()
    ready: Future[str] = Future()

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            try:
                runner.run(Server(settings).run(stop, ready))
            except Exception as error:
                if not ready.done():
                    ready.set_exception(error)

    thread = threading.Thread(target=run, name="server", daemon=True)
    thread.start()
    address = ready.result()
    try:
        yield address
    finally:
        if thread.is_alive():
            loop.call_soon_threadsafe(stop.set)
            thread.join()


class Server:
    def __init__(self, settings: Settings, on_drain: Callable[[], None] = lambda: None) -> None:
        access.check_exposure(settings)
        self._tls = access.tls_credentials(settings)
        self._settings, self._on_drain = settings, on_drain
        tree_memory_mb = settings.tree_memory_mb or defaults.tree_memory_mb(settings.cache_mb)
        memory = Memory(settings.max_queue, tree_memory_mb * MEGABYTE)
        self._metrics = Metrics(memory, SERVICE.methods_by_name)
        self._catalog = Catalog(settings, memory, self._metrics)
        self._service = Service(self._catalog, self._metrics)
        self._health = Health(self._metrics)

    async def run(self, stop: asyncio.Event, ready: Future[str]) -> None:
        """Give `ready` the address once the server is warm, and serve until `stop` is set."""
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(tuned_interpreter())
            stack.push_async_callback(self._catalog.close)
            stack.enter_context(self._metrics_port())
            await stack.enter_async_context(self._health_port())
            # The port opens first, so that a taken one fails at once and probes get an answer.
            address = await stack.enter_async_context(self._grpc_port())
            stack.callback(self._begin_to_drain)
            await self._catalog.open()
            self._service.ready = True
            self._health.start()
            ready.set_result(address)
            logger.info("serving on %s", address)
            await self._until_stop_or_crash(stop)

    def _begin_to_drain(self) -> None:
        self._on_drain()
        self._health.stop()
        self._service.draining.set()
        last_call = self._settings.grace_seconds * HURRY_AFTER_SHARE
        asyncio.get_running_loop().call_later(last_call, self._catalog.hurry)

    async def _until_stop_or_crash(self, stop: asyncio.Event) -> None:
        ends = [asyncio.create_task(end.wait()) for end in (stop, self._catalog.failed)]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        if not stop.is_set():
            raise RuntimeError("an engine has failed, so the server stops")
        logger.info("stopping")

    @contextlib.asynccontextmanager
    async def _grpc_port(self) -> AsyncIterator[str]:
        token = self._settings.token
        guards = [access.TokenCheck(token, self._metrics)] if token else []
        server = grpc.aio.server(interceptors=guards, options=SERVER_OPTIONS)
        add_service(self._service, server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        services = (SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(services, server)
        address = await _listen(server, self._settings.host, self._settings.port, self._tls)
        try:
            yield address
        finally:
            await server.stop(self._settings.grace_seconds)

    @contextlib.asynccontextmanager
    async def _health_port(self) -> AsyncIterator[None]:
        """For the gRPC probes of Kubernetes, which speak no TLS."""
        host, port = self._settings.host, self._settings.health_port
        if port is None:
            yield
            return
        server = grpc.aio.server(options=[EXCLUSIVE_PORT])
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        logger.info("health checks on %s", await _listen(server, host, port, tls=None))
        try:
            yield
        finally:
            await server.stop(None)

    @contextlib.contextmanager
    def _metrics_port(self) -> Iterator[None]:
        host, port = self._settings.metrics_host, self._settings.metrics_port
        if port is None:
            yield
            return
        try:
            server, _ = prometheus_client.start_http_server(port, host, self._metrics.registry)
        except OSError as error:
            raise StartupError(
                f"cannot serve metrics on {_address(host, port)}: {error.strerror}"
            ) from None
        logger.info("metrics on http://%s/metrics", _address(host, server.server_port))
        with server:
            try:
                yield
            finally:
                server.shutdown()


async def _listen(
    server: grpc.aio.Server, host: str, port: int, tls: grpc.ServerCredentials | None
) -> str:
    """Start `server`, and give the address that it got."""
    wanted = _address(host, port)
    try:
        port = server.add_secure_port(wanted, tls) if tls else server.add_insecure_port(wanted)
    except RuntimeError:
        raise StartupError(f"cannot listen on {wanted}; is the port in use?") from None
    await server.start()
    return _address(host, port)


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
