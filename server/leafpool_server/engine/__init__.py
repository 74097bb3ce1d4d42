"""The threads that run all the work of one model, in shared batches."""

from leafpool_server.engine.engine import Engine
from leafpool_server.engine.evaluations import PositionJob, TensorJob
from leafpool_server.engine.memory import Memory

__all__ = ["Engine", "Memory", "PositionJob", "TensorJob"]
