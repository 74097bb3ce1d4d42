"""A failed call as an exception, with a class for each status that a caller may want to catch."""

from typing import cast

import grpc


class ServiceError(Exception):
    """A call failed. `code` is its gRPC status, and `message` the server's explanation."""

    code = grpc.StatusCode.UNKNOWN

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


class InvalidArgumentError(ServiceError):
    """A bad position, move or setting. The message names the field."""

    code = grpc.StatusCode.INVALID_ARGUMENT


class NotFoundError(ServiceError):
    """An unknown game or model. The message lists those that exist."""

    code = grpc.StatusCode.NOT_FOUND


class GameOverError(ServiceError):
    """The game has ended. The message gives the outcome and the rule."""

    code = grpc.StatusCode.FAILED_PRECONDITION


class ResourceExhaustedError(ServiceError):
    """The server is full now, so a retry may work; or a message is over the size limit."""

    code = grpc.StatusCode.RESOURCE_EXHAUSTED


class UnavailableError(ServiceError):
    """The server is out of reach, starting or stopping."""

    code = grpc.StatusCode.UNAVAILABLE


class UnauthenticatedError(ServiceError):
    """The server wants another token, or the client's credentials cannot be read."""

    code = grpc.StatusCode.UNAUTHENTICATED


class DeadlineExceededError(ServiceError):
    """The call's `timeout` passed."""

    code = grpc.StatusCode.DEADLINE_EXCEEDED


_CLASSES = {kind.code: kind for kind in ServiceError.__subclasses__()}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def from_rpc_error(error: grpc.RpcError) -> ServiceError:
    """The exception for a failed call."""
    call = cast(grpc.Call, error)
    return from_status(call.code(), call.details())


def from_status_number(number: int, message: str) -> ServiceError:
    """The exception for a failed item of a batch."""
    return from_status(_CODES[number], message)


def from_status(code: grpc.StatusCode, message: str) -> ServiceError:
    """The exception for a status."""
    error = _CLASSES.get(code, ServiceError)(message)
    error.code = code
    return error
