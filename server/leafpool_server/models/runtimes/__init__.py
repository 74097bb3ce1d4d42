"""The ways to run a network, and the choice among them."""

import os

# ONNX Runtime sends telemetry to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from leafpool_server.models.runtimes.base import Runtime
from leafpool_server.models.runtimes.choice import open_runtime

__all__ = ["Runtime", "open_runtime"]
