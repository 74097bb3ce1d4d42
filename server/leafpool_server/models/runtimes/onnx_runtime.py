"""ONNX Runtime on the CPU."""

import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import onnxruntime

from leafpool_search import Evaluations, Game, Leaves
from leafpool_server.models.network import check_outputs
from leafpool_server.models.runtimes.base import Runtime

if TYPE_CHECKING:
    from onnx import ModelProto

LOG_FATAL_ONLY = 4  # it raises its errors too, and would print them past Python's logging
LEAST_OPSET = 13  # The nodes that the rewrites add need this opset.


class OnnxRuntime(Runtime):
    def __init__(self, game: Game, model: bytes, form: str, threads: int, max_batch: int) -> None:
        place = f"cpu (ONNX Runtime, threads: {threads}, batch: {max_batch})"
        super().__init__(f"{form} on {place}", max_batch)
        self._game = game
        self.session = _session(model, _options(threads))
        self._inputs = [tensor.name for tensor in self.session.get_inputs()]
        self._outputs = [tensor.name for tensor in self.session.get_outputs()]
        # New arrays of this size would fault on every page of every batch.
        self._tensors = game.layout.new_tensors(max_batch)
        self._lock = threading.Lock()  # two passes at once would use more than `threads` cores

    def run(self, leaves: Leaves) -> Evaluations:
        with self._lock:
            tensors = leaves.layout.unpack(leaves.inputs, self._tensors)
            outputs = self.session.run(self._outputs, dict(zip(self._inputs, tensors, strict=True)))
        check_outputs(self._game, outputs, len(leaves))
        return Evaluations.of_outputs(leaves, *outputs)


def simplified(model: "ModelProto") -> "ModelProto":
    """Return a copy in standard operators, with constants and normalizations folded."""
    import onnx  # only here, since a warm start does without it

    if any(each.domain == "" and each.version < LEAST_OPSET for each in model.opset_import):
        model = onnx.version_converter.convert_version(model, LEAST_OPSET)
    options = _options(threads=1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = path = str(Path(folder, "simplified.onnx"))
        _session(model.SerializeToString(), options)
        return onnx.load(path)


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, LOG_FATAL_ONLY
    return options


def _session(model: bytes, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
