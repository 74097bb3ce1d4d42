"""The thread that runs all the work of one model, in shared batches."""

from leafpool_server.engine.engine import Engine
from leafpool_server.engine.evaluation_queue import PositionJob, TensorJob
from leafpool_server.engine.lanes import AnyJob, Share

__all__ = ["AnyJob", "Engine", "PositionJob", "Share", "TensorJob"]
