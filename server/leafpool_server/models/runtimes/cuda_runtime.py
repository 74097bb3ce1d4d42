"""Torch on a GPU: fused layers, replayed as CUDA graphs."""

import bisect
import functools
import itertools
import queue
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from leafpool_search import Evaluations, Game, Leaves
from leafpool_search.evaluation.layout import InputLayout
from leafpool_server.models.runtimes.cuda_graphs import capture, unshared_stream
from leafpool_server.models.runtimes.fusion import fused
from leafpool_server.models.runtimes.index_guard import IndexGuard, require_no_index_faults
from leafpool_server.models.runtimes.placement import may_rearrange
from leafpool_server.models.runtimes.staging import DeviceBuffers, HostBuffers, padded_sizes
from leafpool_server.models.runtimes.torch_runtime import TorchRuntime
from leafpool_server.models.torch_graphs import (
    is_weight,
    nested_graphs,
    operator_name,
    works_in_place,
)

# These make the host wait for a tensor's values, which no graph can capture.
READS_ON_HOST = {"cond", "while_loop", "item"}
LANES = 2


class _Lane:
    """The buffers, the stream and the graphs with which a pass runs beside another lane's."""

    def __init__(self, game: Game, max_batch: int, device: torch.device) -> None:
        self.buffers = DeviceBuffers(game, max_batch, device)
        self.stream: Any = None
        self.passes: dict[int, Callable[[], object]] = {}  # by padded size


class CudaRuntime(TorchRuntime):
    """Callers queue their passes on the lanes in turn, and each waits for its own.

    One pass leaves much of a GPU idle during its copies, its small kernels and the end of each
    convolution, and a second fills those gaps. On the CPU, where its tests also run, plain calls
    stand in for the graphs.
    """

    concurrency = LANES + 1  # One more pass is being written or read.

    def __init__(
        self, game: Game, module: GraphModule, device: torch.device, precision: str, max_batch: int
    ) -> None:
        super().__init__(game, module, device, precision, torch.get_num_threads(), max_batch)
        self.on_gpu, self._has_auxiliary = device.type == "cuda", False
        self._sizes = padded_sizes(max_batch)
        self._idle: queue.SimpleQueue[tuple[HostBuffers, Any]] = queue.SimpleQueue()
        for _ in range(self.concurrency):
            # Blocking, or the thread that waits would spin on a core that the search needs.
            event = torch.cuda.Event(blocking=True) if self.on_gpu else None  # type: ignore[no-untyped-call]
            self._idle.put((HostBuffers(game, max_batch, pinned=self.on_gpu), event))
        self._lanes = [_Lane(game, max_batch, device) for _ in range(LANES)]
        self._turns = itertools.cycle(self._lanes)
        self._first = first = self._lanes[0]
        self._guard = IndexGuard(first.buffers.index_faults)
        self._guard.protect(self.module)
        self._pass(first, self._sizes[0])  # a network's faults must not be taken for the compiler's
        # Passes of a program that may write to its own weights must keep to one stream.
        is_reentrant = may_rearrange(self.module) and not _writes_to_weights(self.module)
        if may_rearrange(self.module):
            self._fuse()

        first.stream = unshared_stream(first, device) if self.on_gpu else None
        captured = first.stream is not None and not _reads_on_host(module)
        for lane in self._lanes[1:]:
            own = unshared_stream(lane, device) if captured and is_reentrant else None
            lane.stream = first.stream if own is None else own
        for lane in self._lanes:
            self._open(lane, captured)
        way = "torch with CUDA graphs" if captured else "torch"
        self.summary = f"{precision} on {device} ({way}, batch: {max_batch})"

    def run(self, leaves: Leaves) -> Evaluations:
        size = self._sizes[bisect.bisect_left(self._sizes, len(leaves))]
        game, actions = self._game, len(leaves.actions)
        if leaves.layout != game.layout or actions > size * game.max_legal_actions:
            with torch.cuda.stream(self._first.stream):
                return super().run(leaves)  # a client's own tensors, which fit no buffer
        host, finished = idle = self._idle.get()
        try:
            host.write(leaves, size)
            with self._lock, torch.cuda.stream((lane := next(self._turns)).stream):
                device = lane.buffers
                device.request(size, actions).copy_(host.request(size, actions), non_blocking=True)
                lane.passes[size]()
                host.answer(size, actions).copy_(device.answer(size, actions), non_blocking=True)
                if finished:
                    finished.record(torch.cuda.current_stream(self._device))
            if finished:
                finished.synchronize()
            return host.read(leaves, size, auxiliary=self._has_auxiliary)
        finally:
            self._idle.put(idle)

    def close(self) -> None:
        for lane in self._lanes:
            lane.passes.clear()

    def _open(self, lane: _Lane, captured: bool) -> None:
        if lane.stream is not None:
            lane.stream.wait_stream(torch.cuda.current_stream(self._device))
        sizes = self._sizes[::-1]
        passes: list[Callable[[], object]] = [functools.partial(self._pass, lane, n) for n in sizes]
        if captured:
            passes = capture(passes, lane.stream)
        lane.passes = dict(zip(sizes, passes, strict=True))

    def _forward(self, layout: InputLayout, rows: Tensor) -> Sequence[Tensor]:
        """Run a pass that has no buffers, and so may read its faults at once."""
        outputs = self._counting_faults(self._first, layout, rows)
        require_no_index_faults(self._guard.flag.item())
        return outputs

    def _counting_faults(self, lane: _Lane, layout: InputLayout, rows: Tensor) -> Sequence[Tensor]:
        self._guard.flag = lane.buffers.index_faults.zero_()
        return super()._forward(layout, rows)

    @torch.inference_mode()
    def _pass(self, lane: _Lane, size: int) -> None:
        outputs = self._counting_faults(lane, self._game.layout, lane.buffers.read(size))
        self._has_auxiliary = len(outputs) == 3
        lane.buffers.write(outputs, size)

    def _fuse(self) -> None:
        plain = self.module
        self.module = fused(plain, compile_activations=True)
        try:
            self._pass(self._first, self._sizes[0])
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            # Triton needs a C compiler, and a GPU that it knows.
            cause = str(error).strip().partition("\n")[0]
            self.warnings.append(f"its activations are not fused, which is slower: {cause}")
            self.module = fused(plain, compile_activations=False)


def _reads_on_host(module: GraphModule) -> bool:
    """Say whether a branch or a shape depends on the data. Export marks such shapes "unbacked"."""
    nodes = (node for graph in nested_graphs(module) for node in graph.graph.nodes)
    return any(operator_name(n) in READS_ON_HOST or n.meta.get("unbacked_bindings") for n in nodes)


def _writes_to_weights(module: GraphModule) -> bool:
    nodes = (node for graph in nested_graphs(module) for node in graph.graph.nodes)
    return any(works_in_place(node) and is_weight(node.args[0]) for node in nodes)
