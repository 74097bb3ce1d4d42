"""Capturing CUDA graphs, which launch a whole forward pass for the price of one kernel."""

import contextlib
import gc
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

WARM_UP_RUNS = 2  # libraries choose algorithms and allocate on first use, which cannot be captured
POOLED_STREAMS = 32  # of each device, which torch hands out in turn

_streams: "weakref.WeakKeyDictionary[object, Any]" = weakref.WeakKeyDictionary()  # by owner
# Torch remembers cuDNN's fastest algorithms for each thread. With one thread for all captures,
# the next version of a network need not search for them again.
_capturing_thread = ThreadPoolExecutor(1, "capture")


def capture(functions: Sequence[Callable[[], object]], stream: Any) -> list[Callable[[], object]]:
    """Return a replay of each function. They share memory, so give the hungriest first.

    A graph does not keep the tensors that it reads alive, so their owner must.
    """
    return _capturing_thread.submit(_capture, functions, stream).result()


def _capture(functions: Sequence[Callable[[], object]], stream: Any) -> list[Callable[[], object]]:
    replays: list[Callable[[], object]] = []
    pool = torch.cuda.graph_pool_handle()
    with torch.cuda.device(stream.device), torch.cuda.stream(stream), _searching_algorithms():
        for function in functions:
            for _ in range(WARM_UP_RUNS):
                function()
            graph = torch.cuda.CUDAGraph()
            # Other models go on serving from their own threads while a new version is captured.
            capturing = torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local")
            with _no_garbage_collection(), capturing:
                function()
            replays.append(graph.replay)
    return replays


@contextlib.contextmanager
def _searching_algorithms() -> Iterator[None]:
    """Have cuDNN time its algorithms, which is worth it only for the few shapes of the graphs."""
    was_on, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = was_on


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
