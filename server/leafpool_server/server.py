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
from typing import NoReturn

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from leafpool_server import access, ports
from leafpool_server.catalog import Catalog, defaults
from leafpool_server.engine import Memory
from leafpool_server.health import Health
from leafpool_server.interpreter import new_event_loop, tuned_interpreter
from leafpool_server.metrics import Metrics
from leafpool_server.rpc import SERVICE, Service, add_service
from leafpool_server.settings import MEGABYTE, Settings

logger = logging.getLogger(__name__)

# These are shares of the grace period.
CLOSE_PORT_BY = 0.25  # The port closes then, even if calls keep coming.
HURRY_AFTER = 0.75  # Searches with limits then answer with what they have.
MAX_CLOSING_SECONDS = 5
EXIT_SECONDS = 8  # after the grace period


class EngineFailedError(Exception):
    """An engine has crashed, or its model hangs or is broken, so the server has drained."""


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM, which it takes over once warm. Only for the main thread."""

    async def until_signal() -> None:
        stop, ready, loop = asyncio.Event(), Future[str](), asyncio.get_running_loop()

        def on_signal(*_: object) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(stop.set)

        def take_over_signals(_: object) -> None:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, on_signal)

        ready.add_done_callback(take_over_signals)
        try:
            await Server(settings, on_drain=deadline.start).run(stop, ready)
        except EngineFailedError:
            _exit_at_once("an engine has failed, so the server exits and should be restarted")

    late = "the server has not stopped in time, so it exits at once"
    deadline = threading.Timer(settings.grace_seconds + EXIT_SECONDS, _exit_at_once, [late])
    deadline.daemon = True
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(until_signal())


def _exit_at_once(reason: str) -> NoReturn:
    """Python would wait for ever for a thread that hangs in a model."""
    logger.critical(reason)
    logging.shutdown()
    os._exit(1)


@contextlib.contextmanager
def embedded(settings: Settings) -> Iterator[str]:
    """A warm server on a thread of this process, on a free loopback port. Yields its address."""
    settings = dataclasses.replace(settings, host="127.0.0.1", port=0, grace_seconds=0)
    loop, stop = new_event_loop(), asyncio.Event()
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
        # Each client watches health on its connection, and probes come on top.
        self._health = Health(self._metrics, max_calls=2 * settings.max_connections)

    async def run(self, stop: asyncio.Event, ready: Future[str]) -> None:
        """Give `ready` the address once the server is warm, and serve until `stop` is set."""
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(tuned_interpreter())
            stack.push_async_callback(self._catalog.close)
            stack.enter_context(ports.metrics_port(self._settings, self._metrics.registry))
            await stack.enter_async_context(ports.health_port(self._settings, self._health))
            # The port opens first, so that a taken one fails at once and probes get an answer.
            address = await stack.enter_async_context(self._grpc_port())
            await self._catalog.open()
            self._service.gate.open()
            self._health.announce(serving=True)
            ready.set_result(address)
            logger.info("serving on %s", address)
            ends = [asyncio.create_task(end.wait()) for end in (stop, self._catalog.failed)]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            logger.info("stopping")
        if self._catalog.failed.is_set():
            raise EngineFailedError

    @contextlib.asynccontextmanager
    async def _grpc_port(self) -> AsyncIterator[str]:
        settings = self._settings
        guards = [access.TokenCheck(settings.token, self._metrics)] if settings.token else []
        server = ports.grpc_server(settings, interceptors=guards)
        add_service(self._service, server)
        self._health.add_to(server)
        services = (SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(services, server)
        address = await ports.listen(server, settings.host, settings.port, self._tls)
        try:
            yield address
        finally:
            await self._drain(server)

    async def _drain(self, server: grpc.aio.Server) -> None:
        """Send clients elsewhere, and give the calls that were accepted their grace period."""
        gate, grace = self._service.gate, self._settings.grace_seconds
        loop = asyncio.get_running_loop()
        deadline = loop.time() + grace
        self._on_drain()
        self._health.announce(serving=False)
        loop.call_later(HURRY_AFTER * grace, self._catalog.hurry)
        async with gate.closing(min(CLOSE_PORT_BY * grace, MAX_CLOSING_SECONDS)):
            stopping = asyncio.create_task(server.stop(grace + EXIT_SECONDS))
            await asyncio.sleep(0)  # Its first step sends GOAWAY, which must precede the replies.
        self._health.close()
        await asyncio.wait([stopping], timeout=max(0, deadline - loop.time()))
        gate.is_past_grace = True
        await asyncio.gather(stopping, server.stop(None))
