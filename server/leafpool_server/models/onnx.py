"""ONNX files, dlshogi's among them, through ONNX Runtime."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from leafpool_search import Game
from leafpool_server.models.base import ModelError
from leafpool_server.models.devices import CPU, choose_device
from leafpool_server.models.hardware import AUTO, Hardware
from leafpool_server.models.loading import model_files
from leafpool_server.models.network import Network, Shape, check_inputs

try:
    import onnxruntime
except ImportError as error:
    raise ModelError("ONNX files need the extra: pip install 'leafpool[onnx]'") from error

CUDA_PROVIDER = "CUDAExecutionProvider"
DLSHOGI_INPUTS = ["input1", "input2"]
DLSHOGI_OUTPUTS = ["output_policy", "output_value"]
DLSHOGI_ENTERING_KING_PLANES = 119  # in `input2`


def read_network(path: Path, game: Game, hardware: Hardware) -> Network:
    if hardware.precision not in (AUTO, "float32"):
        raise ModelError(f"precision: ONNX files run as exported, not in {hardware.precision}")
    device = _choose_device(hardware)
    session = _open(path, device, hardware.thread_count)
    shapes = {tensor.name: _shape(tensor) for tensor in session.get_inputs()}
    inputs, outputs = list(shapes), [tensor.name for tensor in session.get_outputs()]
    is_dlshogi = sorted(inputs) == DLSHOGI_INPUTS and set(DLSHOGI_OUTPUTS) <= set(outputs)
    if is_dlshogi:
        inputs, outputs = DLSHOGI_INPUTS, DLSHOGI_OUTPUTS
        if shapes["input2"][1] == DLSHOGI_ENTERING_KING_PLANES:
            raise ModelError(
                "dlshogi's variant with entering-king (nyugyoku) features, which has "
                f"{DLSHOGI_ENTERING_KING_PLANES} planes in input2, is not supported"
            )
    check_inputs(game, [shapes[name] for name in inputs])
    run = _Runner(session, game, inputs, outputs, device)

    def run_dlshogi(*planes: torch.Tensor) -> list[torch.Tensor]:
        logits, win_probability = run(*planes)
        return [logits, 2 * win_probability - 1]

    if is_dlshogi:
        return Network(forward=run_dlshogi, summary="dlshogi network", device=device)
    return Network(forward=run, summary="ONNX network", device=device)


class _Runner:
    """Runs a session on torch's memory, so that neither inputs nor outputs leave the device."""

    def __init__(
        self, session: Any, game: Game, inputs: list[str], outputs: list[str], device: torch.device
    ) -> None:
        self._session = session
        self._inputs = inputs
        self._outputs = outputs
        self._device = device
        # A file need not declare its outputs' shapes, so one run finds them out.
        blanks = [np.zeros((1, *tensor.shape), np.float32) for tensor in game.layout.tensors]
        examples = session.run(outputs, dict(zip(inputs, blanks, strict=True)))
        self._row_shapes = [example.shape[1:] for example in examples]

    def __call__(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        inputs = [tensor.contiguous() for tensor in tensors]
        outputs = [inputs[0].new_empty((len(inputs[0]), *shape)) for shape in self._row_shapes]
        binding = self._session.io_binding()
        for name, tensor in zip(self._inputs, inputs, strict=True):
            binding.bind_input(name, *self._memory_of(tensor))
        for name, tensor in zip(self._outputs, outputs, strict=True):
            binding.bind_output(name, *self._memory_of(tensor))
        if self._device.type == "cuda":
            # ONNX Runtime has a stream of its own, and waits for that one before it returns.
            torch.cuda.current_stream(self._device).synchronize()
        self._session.run_with_iobinding(binding)
        return outputs

    def _memory_of(self, tensor: torch.Tensor) -> tuple[object, ...]:
        device = self._device
        return device.type, device.index or 0, np.float32, tuple(tensor.shape), tensor.data_ptr()


def _choose_device(hardware: Hardware) -> torch.device:
    device = choose_device(hardware)
    if device == CPU or CUDA_PROVIDER in onnxruntime.get_available_providers():
        return device
    if hardware.device == AUTO:
        return CPU
    raise ModelError(f"device: ONNX files on {hardware.device} need the package onnxruntime-gpu")


def _open(path: Path, device: torch.device, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # The default search tries every convolution algorithm again for each new batch size.
    cuda = CUDA_PROVIDER, {"device_id": device.index, "cudnn_conv_algo_search": "HEURISTIC"}
    providers = ["CPUExecutionProvider"] if device == CPU else [cuda]
    with _safe_to_map(path) as private:
        session = onnxruntime.InferenceSession(private, options, providers)
    if device != CPU and CUDA_PROVIDER not in session.get_providers():
        raise ModelError(f"device: ONNX Runtime could not start on {device}; see its log")
    for tensor in (*session.get_inputs(), *session.get_outputs()):
        if tensor.type != "tensor(float)":
            raise ModelError(f"{tensor.name} is a {tensor.type}, but must be float32")
    return session


@contextlib.contextmanager
def _safe_to_map(path: Path) -> Iterator[Path]:
    """A session maps a second file of weights, and would crash if a trainer overwrote that."""
    if len(files := model_files(path)) == 1:
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        for file in files:
            shutil.copy(file, folder)
        yield Path(folder, path.name)


def _shape(tensor: Any) -> Shape:
    return [size if isinstance(size, int) else None for size in tensor.shape]
