"""Keeps a network's indices in range on CUDA.

There an index out of range trips an assertion, after which the device fails every call. A client
that retried would take each server down in turn. So each index is brought into range before it is
used, and a flag on the device tells the host to fail the pass, as torch does on a CPU.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from leafpool_server.models.torch_graphs import is_weight, nested_graphs, operator_name


class IndexGuard:
    """Adds to `flag` when an index is out of range. It reads no tensor on the host.

    Each rule takes the arguments of its operators, and returns a safe form of one of them.
    """

    def __init__(self, flag: Tensor) -> None:
        self.flag = flag  # Passes that run at once each need their own.

    def protect(self, module: GraphModule) -> None:
        """Guard the operators of ATen and of `onnx_to_torch` whose indices are not constant."""
        rules: list[tuple[str, int, Callable[..., Any]]] = [  # The number is the index's place.
            ("embedding embedding_bag _embedding_bag _embedding_bag_forward_only", 1, self._rows),
            ("gather index_select index_add index_copy index_reduce", 2, self._along),
            ("scatter scatter_add scatter_reduce", 2, self._along),
            ("index_fill", 2, self._along_from_either_end),
            ("take put take_along_dim", 1, self._flat_or_along),
            ("gather_slices gather_elements", 1, self._flat_or_along),
            ("gather_nd", 1, self._coordinates),
            ("index index_put", 1, self._subscripts),
            ("one_hot", 0, self._classes),
            ("_assert_async", 0, self._assertion),
        ]
        by_name = {name: (place, rule) for names, place, rule in rules for name in names.split()}
        for each in nested_graphs(module):
            for node in list(each.graph.nodes):
                place, rule = by_name.get(operator_name(node), (0, None))
                if rule and not _is_constant(node.args[place]):
                    with each.graph.inserting_before(node):
                        safe = each.graph.call_function(rule, node.args, node.kwargs)
                    node.update_arg(place, safe)
            each.recompile()

    def _rows(self, table: Tensor, ids: Tensor, *_: Any, **__: Any) -> Tensor:
        return self._within(ids, 0, len(table))

    def _along(self, x: Tensor, dim: int, ids: Tensor, *_: Any, **__: Any) -> Tensor:
        return self._within(ids, 0, x.size(dim))

    def _along_from_either_end(self, x: Tensor, dim: int, ids: Tensor, *_: Any) -> Tensor:
        return self._flat_or_along(x, ids, dim)

    def _flat_or_along(self, x: Tensor, ids: Tensor, dim: Any = None, *_: Any, **__: Any) -> Tensor:
        size = x.size(dim) if isinstance(dim, int) else x.numel()
        return self._within(ids, -size, size)

    def _coordinates(self, x: Tensor, points: Tensor) -> Tensor:
        axes = [self._flat_or_along(x, ids, dim) for dim, ids in enumerate(points.unbind(-1))]
        return torch.stack(axes, -1)

    def _subscripts(
        self, x: Tensor, subscripts: Sequence[Tensor | None], *_: Any, **__: Any
    ) -> list[Tensor | None]:
        safe, dim = list(subscripts), 0
        for place, ids in enumerate(subscripts):
            if ids is None:
                dim += 1
            elif ids.dtype in (torch.bool, torch.uint8):  # A mask spans as many axes as it has.
                dim += ids.ndim
            else:
                safe[place], dim = self._flat_or_along(x, ids, dim), dim + 1
        return safe

    def _classes(self, ids: Tensor, num_classes: int = -1) -> Tensor:
        # With no number of classes, torch takes the highest id for the last.
        return self._within(ids, 0, num_classes if num_classes > 0 else torch.iinfo(ids.dtype).max)

    def _assertion(self, holds: Tensor, *_: Any) -> Tensor:
        self._note(holds.logical_not())
        return torch.ones_like(holds)

    def _within(self, ids: Tensor, lowest: int, size: int) -> Tensor:
        self._note(ids != ids.clamp(lowest, size - 1))
        return ids.remainder(size)

    def _note(self, faults: Tensor) -> None:
        # Inside `vmap` the faults are a batch, which one flag can take only as a plain tensor.
        self.flag.add_(torch.func.debug_unwrap(faults).any())


def _is_constant(indices: object) -> bool:
    parts = indices if isinstance(indices, Sequence) else [indices]
    return all(part is None or is_weight(part) for part in parts)


def require_no_index_faults(count: float) -> None:
    """Raise what a CPU would, so that the engine looks for the rows that are to blame."""
    if count:
        raise IndexError("an index that follows from the network's input is out of range")
