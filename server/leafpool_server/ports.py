"""The server's listening ports, and the limits on what their connections may hold."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterator, Sequence

import grpc
import prometheus_client

from leafpool_client.connection import MAX_MESSAGE_BYTES
from leafpool_server.health import MAX_REQUEST_BYTES, Health
from leafpool_server.settings import Settings, StartupError

logger = logging.getLogger(__name__)

MAX_STREAMS = 4096  # on one connection; its client keeps further calls until some have ended
MAX_UNREAD_CALLS = 2**15


def grpc_server(
    settings: Settings,
    max_message_bytes: int = MAX_MESSAGE_BYTES,
    interceptors: Sequence[grpc.aio.ServerInterceptor] = (),
) -> grpc.aio.Server:
    options = {
        "grpc.so_reuseport": 0,  # or a second server would silently share the port
        "grpc.max_receive_message_length": max_message_bytes,
        "grpc.max_allowed_incoming_connections": settings.max_connections,
        "grpc.max_concurrent_streams": MAX_STREAMS,
        "grpc.server_handshake_timeout_ms": 20_000,
        # A call that nobody reads then holds 64 KiB at most. With the probe it is 4 MiB or more.
        "grpc.http2.bdp_probe": 0,
        # By default gRPC answers CANCELLED once 1,000 calls wait for the event loop, or after 30 s.
        "grpc.server.max_pending_requests": MAX_UNREAD_CALLS,
        "grpc.server.max_pending_requests_hard_limit": MAX_UNREAD_CALLS,
        "grpc.server_max_unrequested_time_in_server": 600,
        "grpc.keepalive_time_ms": 120_000,  # ends the searches of a client that has lost power
        "grpc.http2.min_ping_interval_without_data_ms": 5000,  # Clients watch for the same.
        # A client looks its servers' name up again only when it has to reconnect. No grace period
        # is set, so calls under way keep their old connection for as long as they take.
        "grpc.max_connection_age_ms": round(1000 * settings.connection_seconds),
    }
    return grpc.aio.server(interceptors=interceptors, options=list(options.items()))


async def listen(
    server: grpc.aio.Server, host: str, port: int, tls: grpc.ServerCredentials | None
) -> str:
    """Start `server`, and return the address that it got."""
    wanted = _address(host, port)
    try:
        port = server.add_secure_port(wanted, tls) if tls else server.add_insecure_port(wanted)
    except RuntimeError:
        raise StartupError(f"cannot listen on {wanted}; is the port in use?") from None
    await server.start()
    return _address(host, port)


@contextlib.asynccontextmanager
async def health_port(settings: Settings, health: Health) -> AsyncIterator[None]:
    """Serve the gRPC probes of Kubernetes, which speak no TLS."""
    if settings.health_port is None:
        yield
        return
    health.add_to(server := grpc_server(settings, MAX_REQUEST_BYTES))
    address = await listen(server, settings.host, settings.health_port, tls=None)
    logger.info("health checks on %s", address)
    try:
        yield
    finally:
        await server.stop(None)


@contextlib.contextmanager
def metrics_port(
    settings: Settings, registry: prometheus_client.CollectorRegistry
) -> Iterator[None]:
    host, port = settings.metrics_host, settings.metrics_port
    if port is None:
        yield
        return
    try:
        server, _ = prometheus_client.start_http_server(port, host, registry)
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


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
