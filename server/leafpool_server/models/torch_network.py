"""Networks that were saved from torch, and their conversion to ONNX.

Torch's exporter takes seconds, so it runs once for each structure, with the weights as inputs.
Every version of a network then only has its weights put into that template.

It runs in a child process, since it patches `nn.Module` and turns back ends off for all threads,
while other models serve.
"""

import contextlib
import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.fx import GraphModule

from leafpool_search import Game
from leafpool_server.models.base import ModelError
from leafpool_server.models.disk_cache import cached, digest
from leafpool_server.models.folding import folded
from leafpool_server.models.network import Network
from leafpool_server.models.torch_graphs import nested_graphs, operator_name, rebuilt

if TYPE_CHECKING:
    from onnx import ModelProto

EXAMPLE_ROWS = 2  # an axis of size 1 would be exported as fixed
REFUSED = 3  # the child's exit status if the fault is the network's, and not the machine's
# These mean the same in ONNX for every input. Some others, such as masked attention and
# `logsigmoid`, become formulas that differ on an empty board or overflow sooner.
EXACT_OPERATORS = {
    *("conv1d", "conv2d", "convolution", "linear", "matmul", "mm", "addmm", "bmm", "embedding"),
    *("batch_norm", "layer_norm", "group_norm", "dropout", "softmax", "log_softmax"),
    *("relu", "leaky_relu", "hardtanh", "hardswish", "silu", "gelu", "sigmoid", "tanh"),
    *("add", "sub", "mul", "div", "truediv", "neg", "abs", "clamp", "log1p", "gt", "lt", "where"),
    *("mean", "sum", "amax", "avg_pool2d", "adaptive_avg_pool2d", "max_pool2d"),
    *("cat", "stack", "split", "chunk", "unbind", "getitem", "slice", "select", "pad", "flip"),
    *("view", "reshape", "flatten", "squeeze", "unsqueeze", "expand", "expand_as", "sym_size"),
    *("permute", "transpose", "contiguous", "clone", "detach", "to", "long"),
}


class TorchNetwork(Network):
    """`remake` is picklable, which a graph is not, and gives `module` again."""

    is_onnx = False

    def __init__(
        self,
        game: Game,
        module: GraphModule,
        remake: Callable[[], GraphModule],
        summary: str,
        batch_limit: int | None = None,
    ) -> None:
        self.summary, self.batch_limit = summary, batch_limit
        self._module, self._remake = folded(module).cpu(), remake
        self._shapes = [tensor.shape for tensor in game.layout.tensors]
        names = set(map(operator_name, self._module.graph.nodes))
        self.converts_exactly = names <= EXACT_OPERATORS | {""}
        weights = list(self._module.buffers())
        code = [graph.code for graph in nested_graphs(self._module)]
        types = [(weight.dtype, weight.shape) for weight in weights]
        self.structure = digest([*code, repr(types), repr(self._shapes)])
        values = (weight.contiguous().flatten().view(torch.uint8).numpy() for weight in weights)
        self.content = digest([self.structure, *values])

    def to_torch(self) -> GraphModule:
        return rebuilt(self._module)

    def to_onnx(self) -> "ModelProto":
        import onnx  # only here, since a warm start does without it

        model = onnx.load_from_string(self._template)
        inputs = model.graph.input
        for slot, weight in zip(inputs[len(self._shapes) :], self._module.buffers(), strict=True):
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight.numpy(), slot.name))
        del inputs[len(self._shapes) :]
        return model

    @functools.cached_property
    def _template(self) -> bytes:
        return cached(("template", self.structure), self._export)

    def _export(self) -> bytes:
        program = f"from {__name__} import export_for_parent; export_for_parent()"
        child = subprocess.run(
            [sys.executable, "-P", "-c", program],
            input=pickle.dumps((self._remake, self._shapes)),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            check=False,
        )
        if child.returncode == REFUSED:
            raise ModelError(f"torch cannot export this network to ONNX: {child.stdout.decode()}")
        if status := child.returncode:
            cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ChildProcessError(f"the export to ONNX ended with status {status}: {cause}")
        return child.stdout


def export_for_parent() -> None:
    """Write the template that stdin asks for to stdout, or else why there is none."""
    try:
        with contextlib.redirect_stdout(sys.stderr):  # the exporter prints its progress
            template = _export_template(*pickle.load(sys.stdin.buffer))
    except Exception as error:
        if isinstance(cause := error.__cause__ or error, OSError | MemoryError | ImportError):
            raise
        sys.stdout.buffer.write(str(cause).strip().partition("\n")[0].encode())
        sys.exit(REFUSED)
    sys.stdout.buffer.write(template)


def _export_template(remake: Callable[[], GraphModule], shapes: list[tuple[int, ...]]) -> bytes:
    module = folded(remake()).cpu()
    names, weights = [name for name, _ in module.named_buffers()], list(module.buffers())

    class Template(torch.nn.Module):
        def forward(self, inputs: list[Tensor], weights: list[Tensor]) -> object:
            named = dict(zip(names, weights, strict=True))
            return torch.func.functional_call(module, named, tuple(inputs))

    inputs = [torch.zeros(EXAMPLE_ROWS, *shape) for shape in shapes]
    axes = [[{0: torch.export.Dim.DYNAMIC}] * len(inputs), [None] * len(weights)]
    program = torch.export.export(Template().eval(), (inputs, weights), dynamic_shapes=axes)
    exported = torch.onnx.export(program, optimize=False)
    assert exported is not None
    template: bytes = exported.model_proto.SerializeToString()
    return template
