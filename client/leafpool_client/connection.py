"""How both clients reach their servers. Balancing and retries are gRPC's own."""

import functools
import json
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import grpc

from leafpool_client.credentials import TOKEN_HEADER, Credentials, bearer
from leafpool_client.errors import DeadlineExceededError, InvalidArgumentError, UnavailableError
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_client.v1.leafpool_pb2_grpc import LeafpoolServiceStub

DEFAULT_ADDRESS = "127.0.0.1:50051"
MAX_MESSAGE_BYTES = 64 * 2**20
HEALTH_POLL_SECONDS = 0.05
MAX_PORT = 65535

CHANNEL_OPTIONS = (
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # gRPC's own back-off grows to two minutes, long after a restarted server is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    # In a rollout, a name must give the new servers before the retries of a call run out.
    ("grpc.dns_min_time_between_resolutions_ms", 500),
    # By default a call is retried only if its request is under 256 KiB.
    ("grpc.per_rpc_retry_buffer_size", 2 * MAX_MESSAGE_BYTES),
    # A server that is frozen or has lost power closes no connection, so its calls would never end.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.ping_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
)

SERVICE_CONFIG = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": ""},  # a server that warms up or drains gets no call
    "methodConfig": [
        {
            "name": [{"service": pb.DESCRIPTOR.services_by_name["LeafpoolService"].full_name}],
            # Every call may be repeated safely. gRPC retries no stream that has had a reply.
            # Retries are not throttled, since a server that leaves fails all its calls at once.
            "retryPolicy": {
                "maxAttempts": 5,
                "initialBackoff": "0.05s",
                "maxBackoff": "2s",
                "backoffMultiplier": 3,
                # A server's gRPC cancels a call that comes just as the port closes. A call that the
                # client cancels is never retried.
                "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED", "CANCELLED"],
            },
        }
    ],
}

Addresses: TypeAlias = str | Sequence[str]
_Options: TypeAlias = Sequence[tuple[str, str | int]]
_Channel = TypeVar("_Channel")


def open_channel(
    addresses: Addresses,
    credentials: Credentials,
    insecure: Callable[[str, _Options], _Channel],
    secure: Callable[[str, grpc.ChannelCredentials, _Options], _Channel],
) -> _Channel:
    """A channel to all of `addresses`, made by one of gRPC's two functions."""
    target, *others = listed = address_list(addresses)
    options: list[tuple[str, str | int]] = [*CHANNEL_OPTIONS]
    options.append(("grpc.service_config", json.dumps(SERVICE_CONFIG)))
    # Without this, a blocking stream never ends if its server dies before the first reply and
    # gRPC's retries then run out. The price is 20 KB, until `close`, for each cancelled stream.
    options.append(("SingleThreadedUnaryStream", 1))
    server_name = credentials.server_name
    if others:
        server_name = server_name or _host_and_port(target)[0]
        target = _static_target(listed)
        options.append(("grpc.enable_http_proxy", 0))  # a proxy takes one address
    if tls := credentials.for_channel():
        if server_name:
            options.append(("grpc.ssl_target_name_override", server_name))
        return secure(target, tls, options)
    return insecure(target, options)


def service_stub(
    channel: grpc.Channel | grpc.aio.Channel, credentials: Credentials | None
) -> LeafpoolServiceStub:
    """A stub whose calls carry the token."""
    stub = LeafpoolServiceStub(channel)
    if credentials and credentials.token:
        # gRPC's call credentials need TLS and a thread for each call; interceptors are slow too.
        metadata = ((TOKEN_HEADER, bearer(credentials.token)),)
        for name, method in list(vars(stub).items()):
            setattr(stub, name, functools.partial(method, metadata=metadata))
    return stub


def address_list(addresses: Addresses) -> list[str]:
    """Each `HOST:PORT`, from a list or from text with commas."""
    text = addresses if isinstance(addresses, str) else ",".join(addresses)
    if not (listed := [address.strip() for address in text.split(",") if address.strip()]):
        raise InvalidArgumentError("no server address is given")
    return listed


def attempts(timeout: float) -> Iterator[float]:
    """The seconds left for each health check, then `DeadlineExceededError`."""
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        yield left
    raise DeadlineExceededError(f"the server was not ready within {timeout:g} s")


def _static_target(addresses: Sequence[str]) -> str:
    """gRPC takes a list only of numeric addresses, all of one family."""
    peers: dict[tuple[str, int], None] = {}
    for address in addresses:
        host, port = _host_and_port(address)
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise UnavailableError(f"cannot look up {address}: {error}") from None
        peers |= {(str(peer[0]), port): None for *_, peer in found}
    if not any(":" in host for host, _ in peers):
        return "ipv4:" + ",".join(f"{host}:{port}" for host, port in peers)
    return "ipv6:" + ",".join(
        f"[{host if ':' in host else f'::ffff:{host}'}]:{port}" for host, port in peers
    )


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) <= MAX_PORT):
        raise InvalidArgumentError(f"{address!r} is not HOST:PORT")
    return host.strip("[]"), int(port)
