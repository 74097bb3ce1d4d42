"""Python clients for a Leafpool server. The messages are in `leafpool_client.v1.leafpool_pb2`."""

from leafpool_client.analysis import Analysis, AsyncAnalysis
from leafpool_client.async_client import AsyncClient
from leafpool_client.client import Client
from leafpool_client.connection import CHANNEL_OPTIONS, DEFAULT_ADDRESS, MAX_MESSAGE_BYTES
from leafpool_client.credentials import Credentials
from leafpool_client.errors import (
    DeadlineExceededError,
    GameOverError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
    ServiceError,
    UnauthenticatedError,
    UnavailableError,
)
from leafpool_client.hosted_game import AsyncHostedGame, HostedGame
from leafpool_client.messages import position, search_request
from leafpool_client.options import ConfigOptions, SearchOptions, search_config
from leafpool_client.tensors import TensorEvaluation

__all__ = [
    "CHANNEL_OPTIONS",
    "DEFAULT_ADDRESS",
    "MAX_MESSAGE_BYTES",
    "Analysis",
    "AsyncAnalysis",
    "AsyncClient",
    "AsyncHostedGame",
    "Client",
    "ConfigOptions",
    "Credentials",
    "DeadlineExceededError",
    "GameOverError",
    "HostedGame",
    "InvalidArgumentError",
    "NotFoundError",
    "ResourceExhaustedError",
    "SearchOptions",
    "ServiceError",
    "TensorEvaluation",
    "UnauthenticatedError",
    "UnavailableError",
    "position",
    "search_config",
    "search_request",
]
