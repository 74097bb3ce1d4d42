"""The gRPC handlers, and the translation of their messages."""

from leafpool_server.rpc.service import SERVICE, Context, Service
from leafpool_server.rpc.wiring import add_service

__all__ = ["SERVICE", "Context", "Service", "add_service"]
