"""Converts an ONNX network to a torch module that a CUDA graph can capture."""

from leafpool_server.models.onnx_to_torch.graph import to_torch

__all__ = ["to_torch"]
