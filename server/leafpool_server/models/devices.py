"""Choosing torch's device and number type, and moving arrays to the device."""

import platform
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from leafpool_server.models.base import ModelError
from leafpool_server.models.hardware import AUTO, Hardware

CPU = torch.device("cpu")


def choose_device(hardware: Hardware) -> torch.device:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if hardware.device == "cpu" or (hardware.device == AUTO and gpus == 0):
        return CPU
    index = int(hardware.device.partition(":")[2] or 0)
    if index >= gpus:
        raise ModelError(
            f"device: {hardware.device} is not available: "
            f"torch {torch.__version__} finds {gpus} CUDA devices"
        )
    return torch.device("cuda", index)


def choose_dtype(hardware: Hardware, device: torch.device) -> torch.dtype:
    if hardware.precision == AUTO:
        return torch.float16 if device.type == "cuda" else torch.float32
    dtype: torch.dtype = getattr(torch, hardware.precision)
    return dtype


def choose_convolutions(device: torch.device, dtype: torch.dtype) -> None:
    """Pick the faster of torch's CPU back ends. Torch keeps the choice for the whole process.

    On ARM, oneDNN sets up each convolution anew on every call, which in float32 costs more than
    it saves. Without it torch uses Winograd's algorithm. Only oneDNN is fast in half precision.
    """
    if device == CPU and platform.machine() == "aarch64":
        torch.backends.mkldnn.enabled = dtype != torch.float32  # type: ignore[assignment]


def set_up_thread(device: torch.device, cpu_threads: int) -> None:
    """Torch keeps both of these for each thread."""
    torch.set_num_threads(cpu_threads)
    if device.type == "cuda":
        torch.cuda.set_device(device)


def upload(
    arrays: Sequence[NDArray[Any]], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    """`arrays`, joined along their first axis, as a tensor on `device`."""
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    # Torch reuses pinned memory, but never before the copy that reads it has ended.
    staged = torch.empty(shape, dtype=dtype, pin_memory=device.type == "cuda")
    np.concatenate(arrays, out=staged.numpy())
    return staged.to(device, non_blocking=True)


class Download:
    """Copies tensors to pinned memory, once the device has computed them."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self._copies = [tensor.to(CPU, non_blocking=True) for tensor in tensors]
        self._copied = None
        if tensors[0].is_cuda:
            # Blocking, or the thread that waits would spin on a core that the search needs.
            self._copied = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
            self._copied.record(torch.cuda.current_stream(tensors[0].device))

    def wait(self) -> list[NDArray[Any]]:
        if self._copied is not None:
            self._copied.synchronize()
        return [copy.numpy() for copy in self._copies]
