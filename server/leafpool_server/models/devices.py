"""Choosing torch's device."""

import os
from pathlib import Path

import torch

from leafpool_server.models.base import ModelError
from leafpool_server.models.hardware import AUTO, Hardware

CPU = torch.device("cpu")
NVIDIA_DRIVER = Path("/dev/nvidiactl")


class UnusableGpuError(ModelError):
    """The model cannot run on the GPU that the operator has named, or that the machine has."""


def choose_device(hardware: Hardware) -> torch.device:
    """Return the device that `hardware` asks for.

    With "auto" that is the CPU only on a machine with no GPU. One that torch cannot use raises
    `UnusableGpuError`, so that no caller falls back to the CPU without saying so.
    """
    if hardware.device == "cpu":
        return CPU
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    has_driver = NVIDIA_DRIVER.exists() and "CUDA_VISIBLE_DEVICES" not in os.environ
    if hardware.device == AUTO and not (gpus or has_driver):
        return CPU
    device = torch.device("cuda", int(hardware.device.partition(":")[2] or 0))
    name = f"device: {'cuda' if hardware.device == AUTO else hardware.device} is not available"
    if device.index >= gpus:
        raise UnusableGpuError(f"{name}: torch {torch.__version__} finds {gpus} CUDA devices")
    try:
        # A build of torch lists every GPU, even one that is too old or too new for its kernels.
        torch.ones(1, device=device).item()
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise UnusableGpuError(f"{name} to torch {torch.__version__}: {cause}") from error
    return device


def fall_back_to_cpu(hardware: Hardware, error: UnusableGpuError) -> str:
    """Return the warning for going on with the CPU, or raise `error` if a GPU was named."""
    if hardware.device != AUTO:
        raise error
    return f"running on the CPU and not on the GPU: {error}"
