"""CUDA graphs, which launch a whole forward pass for the price of one kernel.

A graph has fixed shapes and addresses, so a batch is copied into one buffer and padded to the
next of a few sizes. Where none can be captured, a plain call stands in for each graph.
"""

import bisect
import contextlib
import functools
import gc
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import torch

Outputs: TypeAlias = Sequence[torch.Tensor]

SMALLEST_SIZE = 8  # a GPU takes no longer over this many than over one
LARGEST_STEP = 128
WARM_UP_RUNS = 2  # libraries choose algorithms and allocate on first use, which cannot be captured
POOLED_STREAMS = 32  # of each device, which torch hands out in turn

_streams: "weakref.WeakKeyDictionary[object, Any]" = weakref.WeakKeyDictionary()  # by owner


def padded_sizes(max_batch: int) -> list[int]:
    sizes = [min(SMALLEST_SIZE, max_batch)]
    while sizes[-1] < max_batch:
        sizes.append(min(sizes[-1] + min(sizes[-1], LARGEST_STEP), max_batch))
    return sizes


class Graphs:
    """`forward` for batches of up to `len(buffer)` rows. Each call overwrites the last outputs.

    One thread makes and calls it, and the process makes one at a time. A graph does not keep the
    tensors that `forward` reads alive, so their owner must.
    """

    def __init__(
        self,
        forward: Callable[[torch.Tensor], Outputs],
        buffer: torch.Tensor,
        *,
        capture: bool = True,
    ) -> None:
        self._buffer = buffer
        self._sizes = padded_sizes(len(buffer))
        # The largest first, so that the others fit into the memory that it leaves.
        self._replays = {
            size: functools.partial(forward, buffer[:size]) for size in reversed(self._sizes)
        }
        if (
            capture
            and buffer.is_cuda
            and (stream := unshared_stream(self, buffer.device)) is not None
        ):
            pool = torch.cuda.graph_pool_handle()
            with torch.cuda.device(buffer.device), _no_garbage_collection():
                for size, run in self._replays.items():
                    self._replays[size] = _captured(run, pool, stream)

    def __call__(self, rows: torch.Tensor) -> Outputs:
        self._buffer[: len(rows)] = rows
        size = self._sizes[bisect.bisect_left(self._sizes, len(rows))]
        return [output[: len(rows)] for output in self._replays[size]()]


def unshared_stream(owner: object, device: torch.device) -> Any:
    """A stream that is `owner`'s for as long as it lives, or None if all are taken.

    Deleting a graph frees the cuBLAS workspace of the stream that captured it, even if another
    model's graphs still use that: https://github.com/pytorch/pytorch/issues/193402
    """
    for _ in range(POOLED_STREAMS):
        stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        if stream not in _streams.values():
            _streams[owner] = stream
            return stream
    return None


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A capture fails if its own thread happens to collect the graphs of a retired model."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _captured(run: Callable[[], Outputs], pool: Any, stream: Any) -> functools.partial[Outputs]:
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            run()
    graph = torch.cuda.CUDAGraph()
    # Other models go on serving from their own threads while a new version is captured.
    with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
        outputs = run()
    return functools.partial(_replay, graph, outputs)


def _replay(graph: torch.cuda.CUDAGraph, outputs: Outputs) -> Outputs:
    graph.replay()
    return outputs
