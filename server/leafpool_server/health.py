"""`grpc.health.v1.Health`, the one service that needs no token, so it holds little for a caller.

The stock servicer keeps requests of any size, and never ends a `Watch`, which holds up shutdown.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1.health import SERVICE_NAME
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from leafpool_server.metrics import Metrics
from leafpool_server.rpc import SERVICE, Context

MAX_REQUEST_BYTES = 1024
# gRPC tells the size of a request only once it holds all of it, so they are read one at a time.
TURN_SECONDS, READ_SECONDS = 0.25, 10
_NAMES = ("", SERVICE.full_name)


class Health:
    """The health service, which says NOT_SERVING until it is told otherwise with `announce`."""

    def __init__(self, metrics: Metrics, max_calls: int) -> None:
        self._ready = metrics.ready
        self._calls_left = max_calls
        self._reading = asyncio.Lock()
        self._changed = asyncio.Event()
        self._is_closed = False

    def add_to(self, server: grpc.aio.Server) -> None:
        # gRPC leaves it to the handler to read a stream, and on the wire any request is one.
        serialize = HealthCheckResponse.SerializeToString
        handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            "Check": grpc.stream_unary_rpc_method_handler(self.Check, None, serialize),
            "Watch": grpc.stream_stream_rpc_method_handler(self.Watch, None, serialize),
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE_NAME, handlers)]
        )

    def announce(self, serving: bool) -> None:
        self._ready.value = int(serving)
        self._changed.set()
        self._changed = asyncio.Event()

    def close(self) -> None:
        """End every `Watch`, once it has been told NOT_SERVING."""
        self._is_closed = True
        self.announce(serving=False)

    async def Check(self, _: object, context: Context) -> HealthCheckResponse:
        async with self._counted_call(context, grpc.StatusCode.RESOURCE_EXHAUSTED):
            if not await self._asks_for_known_name(context):
                details = f"the service is {SERVICE.full_name}"
                await context.abort(grpc.StatusCode.NOT_FOUND, details)
            return self._status(is_known=True)

    async def Watch(self, _: object, context: Context) -> None:
        # After any other status, a channel that watches health would stop using this server.
        async with self._counted_call(context, grpc.StatusCode.UNIMPLEMENTED):
            is_known, told = await self._asks_for_known_name(context), None
            while True:
                changed = self._changed
                if (status := self._status(is_known)) != told:
                    await context.write(told := status)
                elif self._is_closed:
                    return
                else:
                    await changed.wait()

    @contextlib.asynccontextmanager
    async def _counted_call(
        self, context: Context, refusal: grpc.StatusCode
    ) -> AsyncIterator[None]:
        if not self._calls_left:
            await context.abort(refusal, "too many health checks are open")
        self._calls_left -= 1
        try:
            yield
        finally:
            self._calls_left += 1

    async def _asks_for_known_name(self, context: Context) -> bool:
        """Read the request, and return whether it names a service of this server.

        A request that waits too long for another to be read stays unread, and counts as known.
        """
        try:
            async with asyncio.timeout(TURN_SECONDS):
                await self._reading.acquire()
        except TimeoutError:
            return True
        try:
            name = await _read_name(context)
        finally:
            self._reading.release()
        if name is None:
            details = f"the request is damaged, late, or over {MAX_REQUEST_BYTES} bytes"
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, details)
        return name in _NAMES

    def _status(self, is_known: bool) -> HealthCheckResponse:
        known = "SERVING" if self._ready.value else "NOT_SERVING"
        return HealthCheckResponse(status=known if is_known else "SERVICE_UNKNOWN")


async def _read_name(context: Context) -> str | None:
    with contextlib.suppress(TimeoutError, DecodeError):
        async with asyncio.timeout(READ_SECONDS):
            data = await context.read()
        if isinstance(data, bytes) and len(data) <= MAX_REQUEST_BYTES:
            return str(HealthCheckRequest.FromString(data).service)
    return None
