"""Static quantization of an ONNX graph's trunk to 8 bits."""

import platform
import tempfile
from pathlib import Path

from onnx import GraphProto, ModelProto
from onnxruntime import quantization
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from leafpool_search import Leaves
from leafpool_search.compiled import Floats
from leafpool_server.models.base import ModelError

PRODUCTS = {"Conv", "Gemm", "MatMul"}
# Between two products these run on integers too, which spares a conversion each way.
ELEMENTWISE = {"Add", "Mul", "Relu", "Sigmoid"}
CALIBRATION_BATCH = 16


def quantized(model: ModelProto, calibration: Leaves, max_batch: int) -> bytes:
    """Quantize a `simplified` model, with the ranges that its tensors take on `calibration`."""
    for number, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}{number}"  # the quantizer needs names, which are optional
    add_pre_process_metadata(model)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        quantization.quantize_static(
            model,
            path,
            _Batches(model.graph, calibration, min(max_batch, CALIBRATION_BATCH)),
            nodes_to_quantize=_trunk(model.graph),
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            # Without VNNI, x86 sums pairs of products in 16 bits, which 8-bit weights overflow.
            reduce_range=platform.machine().lower() in ("x86_64", "amd64"),
        )
        return path.read_bytes()


def _trunk(graph: GraphProto) -> list[str]:
    """Name the nodes to quantize: from the first products on, those that feed policy and value.

    The heads are a small part of the work, and their outputs need the precision.
    """
    feeding = [{output.name} for output in graph.output[:2]]
    for node in reversed(graph.node):
        for tensors in feeding:
            if node.op_type != "Shape" and tensors.intersection(node.output):
                tensors.update(node.input)
    shared, computed, names = set.intersection(*feeding), set[str](), []
    for node in graph.node:
        if node.op_type in PRODUCTS or (
            node.op_type != "Shape" and computed.intersection(node.input)
        ):
            computed.update(node.output)
            if node.op_type in PRODUCTS | ELEMENTWISE and shared.intersection(node.output):
                names.append(node.name)
    if not names:
        raise ModelError("precision: the policy and the value share no layer that int8 could run")
    return names


class _Batches(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, graph: GraphProto, leaves: Leaves, size: int) -> None:
        self._names = [tensor.name for tensor in graph.input]
        rows = (leaves.inputs[start : start + size] for start in range(0, len(leaves), size))
        self._tensors = map(leaves.layout.unpack, rows)

    def get_next(self) -> dict[str, Floats] | None:
        tensors = next(self._tensors, None)
        return None if tensors is None else dict(zip(self._names, tensors, strict=True))
