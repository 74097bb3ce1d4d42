"""Torch on a GPU: fused layers, replayed as CUDA graphs."""

import bisect
import functools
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
from leafpool_server.models.torch_graphs import nested_graphs, operator_name

# These make the host wait for a tensor's values, which no graph can capture.
READS_ON_HOST = {"cond", "while_loop", "item"}


class CudaRuntime(TorchRuntime):
    """Callers queue their passes on one stream, and each waits for its own.

    On the CPU, where its tests also run, plain calls stand in for the graphs.
    """

    concurrency = 3  # one pass runs, one is queued, and one is being written or read

    def __init__(
        self, game: Game, module: GraphModule, device: torch.device, precision: str, max_batch: int
    ) -> None:
        super().__init__(game, module, device, precision, torch.get_num_threads(), max_batch)
        self.on_gpu = on_gpu = device.type == "cuda"
        self._sizes = padded_sizes(max_batch)
        self._buffers = DeviceBuffers(game, max_batch, device)
        IndexGuard(self._buffers.index_faults).protect(self.module)
        self._idle: queue.SimpleQueue[tuple[HostBuffers, Any]] = queue.SimpleQueue()
        for _ in range(self.concurrency):
            # Blocking, or the thread that waits would spin on a core that the search needs.
            event = torch.cuda.Event(blocking=True) if on_gpu else None  # type: ignore[no-untyped-call]
            self._idle.put((HostBuffers(game, max_batch, pinned=on_gpu), event))
        self._has_auxiliary = False
        self._pass(self._sizes[0])  # a network's own faults must not be taken for the compiler's
        if may_rearrange(self.module):
            self._fuse()

        self._stream = unshared_stream(self, device) if on_gpu else None
        if self._stream is not None:
            self._stream.wait_stream(torch.cuda.current_stream(device))
        sizes = self._sizes[::-1]
        passes: list[Callable[[], object]] = [functools.partial(self._pass, n) for n in sizes]
        if captured := self._stream is not None and not _reads_on_host(module):
            passes = capture(passes, self._stream)
        self._passes = dict(zip(sizes, passes, strict=True))
        way = "torch with CUDA graphs" if captured else "torch"
        self.summary = f"{precision} on {device} ({way}, batch: {max_batch})"

    def run(self, leaves: Leaves) -> Evaluations:
        size = self._sizes[bisect.bisect_left(self._sizes, len(leaves))]
        game, actions = self._game, len(leaves.actions)
        if leaves.layout != game.layout or actions > size * game.max_legal_actions:
            with torch.cuda.stream(self._stream):
                return super().run(leaves)  # a client's own tensors, which fit no buffer
        host, finished = idle = self._idle.get()
        try:
            host.write(leaves, size)
            with self._lock, torch.cuda.stream(self._stream):
                device = self._buffers
                device.request(size, actions).copy_(host.request(size, actions), non_blocking=True)
                self._passes[size]()
                host.answer(size, actions).copy_(device.answer(size, actions), non_blocking=True)
                if finished:
                    finished.record(torch.cuda.current_stream(self._device))
            if finished:
                finished.synchronize()
            return host.read(leaves, size, auxiliary=self._has_auxiliary)
        finally:
            self._idle.put(idle)

    def close(self) -> None:
        self._passes.clear()

    def _forward(self, layout: InputLayout, rows: Tensor) -> Sequence[Tensor]:
        """Run a pass that has no buffers, and so may read its faults at once."""
        outputs = self._counting_faults(layout, rows)
        require_no_index_faults(self._buffers.index_faults.item())
        return outputs

    def _counting_faults(self, layout: InputLayout, rows: Tensor) -> Sequence[Tensor]:
        self._buffers.index_faults.zero_()
        return super()._forward(layout, rows)

    @torch.inference_mode()
    def _pass(self, size: int) -> None:
        outputs = self._counting_faults(self._game.layout, self._buffers.read(size))
        self._has_auxiliary = len(outputs) == 3
        self._buffers.write(outputs, size)

    def _fuse(self) -> None:
        plain = self.module
        self.module = fused(plain, compile_activations=True)
        try:
            self._pass(self._sizes[0])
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
