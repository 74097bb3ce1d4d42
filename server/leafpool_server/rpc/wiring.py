"""Puts the service on a gRPC server, so that a damaged message is invalid and not UNKNOWN."""

import functools
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_search import InvalidInputError, LeafpoolError
from leafpool_server.errors import without_frames
from leafpool_server.rpc.service import SERVICE, Service
from leafpool_server.rpc.sizes import require_entry_counts

# By whether the requests and the replies are streams.
_HANDLERS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def add_service(service: Service, server: grpc.aio.Server) -> None:
    handlers = {
        method.name: _HANDLERS[method.client_streaming, method.server_streaming](
            getattr(service, method.name),
            functools.partial(_parsed, getattr(pb, method.input_type.name)),
        )
        for method in SERVICE.methods
    }
    generic = grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)
    server.add_generic_rpc_handlers([generic])


def _parsed(kind: type[Message], data: bytes) -> Message | LeafpoolError:
    """An error is returned for the handler to raise, since only that can set a status."""
    try:
        require_entry_counts(memoryview(data), kind.DESCRIPTOR)
        return kind.FromString(data)
    except InvalidInputError as error:
        return without_frames(error)
    except DecodeError:
        return InvalidInputError(
            f"the message is no {kind.__name__}: it is damaged, or has text that is not UTF-8"
        )
