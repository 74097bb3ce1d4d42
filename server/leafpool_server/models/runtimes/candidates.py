"""The runtimes that could run a network, for each device and precision."""

import functools
import json
from collections.abc import Callable

import torch

from leafpool_search import Game
from leafpool_server.models.base import ModelError
from leafpool_server.models.devices import CPU, UnusableGpuError
from leafpool_server.models.disk_cache import cached, digest
from leafpool_server.models.hardware import AUTO, Hardware
from leafpool_server.models.network import Network
from leafpool_server.models.runtimes.accuracy import Accuracy, agree
from leafpool_server.models.runtimes.base import Runtime
from leafpool_server.models.runtimes.cuda_runtime import CudaRuntime
from leafpool_server.models.runtimes.onnx_runtime import OnnxRuntime, simplified
from leafpool_server.models.runtimes.torch_runtime import TorchRuntime
from leafpool_server.models.samples import SPARSE, calibration_leaves, probe_leaves
from leafpool_server.settings import INT8

# Larger batches are no faster on a CPU, and every request waits for the batch before it.
DEFAULT_MAX_BATCH = {"cpu": 128, "cuda": 1024}
CALIBRATION_POSITIONS = 512  # half to calibrate on, and half to check the result
OVERFLOW_TOLERANCE = 0.25  # far more than float16's rounding can explain


class Candidates:
    """Each converted graph is kept on disk, so a warm start imports none of the converters."""

    def __init__(
        self, game: Game, network: Network, hardware: Hardware, device: torch.device
    ) -> None:
        self._game, self._network, self._hardware, self._device = game, network, hardware, device
        wanted = hardware.max_batch or DEFAULT_MAX_BATCH[device.type]
        self.max_batch = min(wanted, network.batch_limit or wanted)
        self.precision = hardware.precision
        if self.precision == AUTO:
            self.precision = "float32" if device == CPU else "float16"

    def openers(self) -> dict[str, Callable[[], Runtime]]:
        """Return a function that opens each runtime. The first must work, and checks the rest."""
        if self._device != CPU:
            return {"CUDA": self._cuda}
        if self.precision == INT8:
            return {"int8": self._int8}
        if self.precision != "float32":
            return {"torch": self._torch}
        openers = {"torch": self._torch, "ONNX Runtime": self._onnx, "Winograd": self._winograd}
        first = "ONNX Runtime" if self._network.is_onnx else "torch"
        return {first: openers[first], **(openers if self._network.converts_exactly else {})}

    def _torch(self) -> Runtime:
        module, threads = self._network.to_torch(), self._hardware.thread_count
        runtime = TorchRuntime(self._game, module, CPU, self.precision, threads, self.max_batch)
        return self._without_overflow(runtime)

    def _cuda(self) -> Runtime:
        if self.precision == INT8:
            raise UnusableGpuError("precision: int8 runs on the CPU alone")
        try:
            module = self._network.to_torch()
        except ModelError as error:
            raise UnusableGpuError(f"device: this network cannot run on CUDA: {error}") from error
        runtime = CudaRuntime(self._game, module, self._device, self.precision, self.max_batch)
        return self._without_overflow(runtime)

    def _without_overflow(self, runtime: Runtime) -> Runtime:
        """Refuse a network whose activations are beyond float16's range."""
        if self.precision == "float16":
            probe, exact = probe_leaves(self._game, SPARSE), self._plain_torch()
            if not agree(runtime.evaluate(probe), exact.evaluate(probe), OVERFLOW_TOLERANCE):
                raise ModelError(
                    "precision: this network overflows in float16; choose bfloat16 or float32"
                )
        return runtime

    def _plain_torch(self) -> Runtime:
        module, threads = self._network.to_torch(), self._hardware.thread_count
        return TorchRuntime(self._game, module, self._device, None, threads, self.max_batch)

    def _onnx(self) -> Runtime:
        network = self._network

        def convert() -> bytes:
            model: bytes = network.to_onnx().SerializeToString()
            return model

        # An ONNX file needs no conversion, so a copy of it would only crowd out other entries.
        model = convert() if network.is_onnx else cached(("onnx", network.content), convert)
        return self._onnx_runtime(model, "its own precision" if network.is_reduced else "float32")

    def _winograd(self) -> Runtime:
        def convert() -> bytes:
            from leafpool_server.models.runtimes.winograd import with_winograd

            return with_winograd(simplified(self._network.to_onnx()))

        model = cached(("winograd", self._network.content), convert)
        return self._onnx_runtime(model, "float32 with Winograd's convolutions")

    def _int8(self) -> Runtime:
        if self._network.is_reduced:
            raise ModelError("precision: int8 needs a file in float32, not a quantized or half one")
        game, shards = self._game, self._hardware.calibration
        leaves = functools.cache(lambda: calibration_leaves(game, CALIBRATION_POSITIONS, shards))
        key = (self._network.content, game.name, shards and digest([leaves().inputs]))

        def convert() -> bytes:
            from leafpool_server.models.runtimes.int8 import quantized

            calibration = leaves().between(0, len(leaves()) // 2)
            return quantized(simplified(self._network.to_onnx()), calibration, self.max_batch)

        def check() -> bytes:
            unseen = leaves().between(len(leaves()) // 2, len(leaves()))
            native = self._onnx() if self._network.is_onnx else self._plain_torch()
            actual, exact = (each.evaluate(unseen) for each in (runtime, native))
            return json.dumps(Accuracy.of(unseen, actual, exact)).encode()

        runtime = self._onnx_runtime(cached(("int8", key), convert), INT8)
        accuracy = Accuracy(*json.loads(cached(("int8 accuracy", key), check)))
        if not accuracy.acceptable:
            raise ModelError(f"precision: int8 ruins this network: {accuracy}")
        runtime.summary += f"; {accuracy}"
        return runtime

    def _onnx_runtime(self, model: bytes, form: str) -> Runtime:
        return OnnxRuntime(self._game, model, form, self._hardware.thread_count, self.max_batch)
