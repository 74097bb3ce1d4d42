"""A model of `constant_network` whose number is in a file of weights."""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.external_data_helper import set_external_data

from support.constant_network import network


def write_with_weights(path, number, location):
    """Returns the two files. The model's own is the same for every number."""
    model, weights = onnx.load_from_string(network(0)), path.parent / location
    [constant] = [node for node in model.graph.node if node.output == ["number"]]
    model.graph.node.remove(constant)
    tensor = numpy_helper.from_array(np.array(number / 128, np.float32), "number")
    weights.parent.mkdir(parents=True, exist_ok=True)
    weights.write_bytes(tensor.raw_data)
    set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    model.graph.initializer.append(tensor)
    path.write_bytes(model.SerializeToString())
    return path, weights
