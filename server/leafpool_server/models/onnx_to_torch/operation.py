"""One node of an ONNX graph, as the table of operators sees it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto

from leafpool_server.models.base import ModelError
from leafpool_server.models.onnx_to_torch.builder import Builder, Value

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_DTYPES: dict[int, torch.dtype] = {
    **dict.fromkeys(_FLOATS, torch.float32),  # A module has one float type, which `to` changes.
    TensorProto.BOOL: torch.bool,
    TensorProto.UINT8: torch.uint8,
    TensorProto.INT8: torch.int8,
    TensorProto.INT16: torch.int16,
    TensorProto.INT32: torch.int32,
    TensorProto.INT64: torch.int64,
}


def read_dtype(code: int) -> torch.dtype:
    if code not in _DTYPES:
        raise ModelError(f"the type {TensorProto.DataType.Name(code)} is not supported")
    return _DTYPES[code]


def read_tensor(proto: TensorProto) -> torch.Tensor:
    if proto.data_location == TensorProto.EXTERNAL:
        raise ModelError(f"the external data of {proto.name!r} was not loaded with the model")
    dtype = np.float32 if read_dtype(proto.data_type).is_floating_point else None
    return torch.from_numpy(np.array(onnx.numpy_helper.to_array(proto), dtype))


class Operation:
    """Gives an operator its inputs and attributes, and records which attributes it has not read."""

    def __init__(
        self, node: onnx.NodeProto, inputs: Sequence[Value | None], opset: int, builder: Builder
    ) -> None:
        self.inputs = inputs
        self.output_count = len(node.output)
        self.opset = opset
        self.call = builder.call
        self.shape = builder.shape
        self.unread = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        self._numbers = builder.numbers

    def __getitem__(self, index: int) -> Value:
        """Return an input that the operator requires."""
        if (value := self.optional(index)) is None:
            raise ModelError(f"input {index} is missing")
        return value

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        """Return an attribute, which can be read only once."""
        value = self.unread.pop(name, default)
        return value.decode() if isinstance(value, bytes) else value

    def choice(self, name: str, *supported: Any) -> Any:
        """Return an attribute that must have a `supported` value. The first is the default."""
        if (value := self.attribute(name, supported[0])) not in supported:
            raise ModelError(f"{name}={value} is not supported")
        return value

    def numbers(self, index: int, older_attribute: str = "") -> Any:
        """Return an input as an argument that the host reads, or the attribute that it replaced."""
        value = self.optional(index)
        return self.attribute(older_attribute) if value is None else self._numbers(value)
