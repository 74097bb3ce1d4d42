"""The ONNX operators that are not one torch function. None reads a tensor on the host."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def integers(values: Sequence[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.int64, device="cpu")


def shape(x: Tensor) -> Tensor:
    return integers(x.shape)


def fill(values: Any, like: Tensor) -> Tensor:
    """Put a few numbers on the device as arguments of kernels, which a CUDA graph can capture."""
    if values == []:
        return like.new_empty(0, dtype=torch.int64)
    if isinstance(values, list):
        return torch.stack([fill(value, like) for value in values])
    return like.new_full((), values, dtype=_dtype(values, like))


def arange(start: float, limit: float, delta: float, like: Tensor) -> Tensor:
    return torch.arange(start, limit, delta, dtype=_dtype(start, like), device=like.device)


def _dtype(number: float, like: Tensor) -> torch.dtype:
    return {bool: torch.bool, int: torch.int64, float: like.dtype}[type(number)]


def cast(x: Tensor, to: Tensor | torch.dtype) -> Tensor:
    return x.to(to.dtype if isinstance(to, Tensor) else to)


def divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def power(a: Tensor, b: Tensor) -> Tensor:
    return torch.pow(a, b).to(a.dtype)


def gelu(x: Tensor, approximate: str) -> Tensor:
    return functional.gelu(x, approximate=approximate)


def hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return (x * alpha + beta).clamp(0, 1)


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return torch.where(x < 0, x * slope, x)


def layer_norm(x: Tensor, scale: Tensor, bias: Tensor | None, axis: int, epsilon: float) -> Tensor:
    sizes = x.shape[axis:]
    if scale.shape == sizes and (bias is None or bias.shape == sizes):
        return functional.layer_norm(x, sizes, scale, bias, epsilon)
    scaled = functional.layer_norm(x, sizes, eps=epsilon) * scale
    return scaled if bias is None else scaled + bias


def rms_norm(x: Tensor, scale: Tensor, axis: int, epsilon: float) -> Tensor:
    return functional.rms_norm(x, list(x.shape[axis:]), eps=epsilon) * scale


def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    return torch.group_norm(x, x.shape[1], scale, bias, epsilon)


def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(list(range(2, x.ndim)), keepdim=True)


def global_max_pool(x: Tensor) -> Tensor:
    return x.amax(list(range(2, x.ndim)), keepdim=True)


def reduce(x: Tensor, kind: str, axes: list[int] | None, keep: bool) -> Tensor:
    axes = axes or list(range(x.ndim))
    if kind == "prod":  # Torch multiplies along one axis at a time.
        result = x
        for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
            result = result.prod(axis, keep)
    elif kind == "norm":
        result = torch.linalg.vector_norm(x, 2, axes, keep)
    else:
        result = getattr(torch, kind)(x, axes, keep)
    return result.to(x.dtype)


def reshape(x: Tensor, sizes: list[int], allow_zero: bool) -> Tensor:
    return x.reshape([x.shape[i] if n == 0 and not allow_zero else n for i, n in enumerate(sizes)])


def reshape_as(x: Tensor, other: Tensor) -> Tensor:
    return x.reshape(other.shape)


def flatten(x: Tensor, axis: int) -> Tensor:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def squeeze(x: Tensor, axes: list[int] | None) -> Tensor:
    return x.squeeze(axes) if axes else x.squeeze()


def unsqueeze(x: Tensor, axes: list[int] | int) -> Tensor:
    axes = axes if isinstance(axes, list) else [axes]
    for axis in sorted(axis % (x.ndim + len(axes)) for axis in axes):
        x = x.unsqueeze(axis)
    return x


def transpose(x: Tensor, order: list[int] | None) -> Tensor:
    return x.permute(order or list(reversed(range(x.ndim))))


def expand(x: Tensor, sizes: list[int]) -> Tensor:
    # ONNX keeps the size of an axis for which `sizes` has a 1, or no entry.
    sizes = [1] * (x.ndim - len(sizes)) + sizes
    x = x[(None,) * (len(sizes) - x.ndim)]
    return x.expand([-1 if n == 1 else n for n in sizes])


def split(x: Tensor, sizes: list[int] | None, axis: int, count: int, index: int) -> Tensor:
    return torch.split(x, sizes or math.ceil(x.shape[axis] / count), axis)[index]


def strided_slice(
    x: Tensor, starts: list[int], ends: list[int], axes: list[int] | None, steps: list[int] | None
) -> Tensor:
    for i, axis in enumerate(axes or range(len(starts))):
        size = x.shape[axis]
        start, end, step = slice(max(starts[i], -size), ends[i], steps and steps[i]).indices(size)
        if step < 0:  # Torch has no negative strides.
            x, start, end, step = x.flip(axis), size - 1 - start, size - 1 - end, -step
        x = x[(slice(None),) * (axis % x.ndim) + (slice(start, end, step),)]
    return x


def gather_slices(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis %= x.ndim
    # The indices are flattened because torch would read an index without axes on the host.
    taken = x[(slice(None),) * axis + (indices.reshape(-1),)]
    return taken.reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


def gather_elements(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x.gather(axis, torch.where(indices < 0, indices + x.shape[axis], indices).long())


def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    return x[indices.unsqueeze(0).unbind(-1)][0]


def pad(x: Tensor, pads: list[int], value: Any, axes: list[int] | None, mode: str) -> Tensor:
    count = len(pads) // 2
    widths = [(0, 0)] * x.ndim
    for i, axis in enumerate(axes or range(count)):
        widths[axis] = (pads[i], pads[count + i])
    if mode == "constant":
        value = value[0] if isinstance(value, list) else value
        return functional.pad(x, [n for pair in reversed(widths) for n in pair], value=value)
    # Torch has the other modes only for the last axes, so this looks up each element's source.
    x = functional.pad(x, [min(n, 0) for pair in reversed(widths) for n in pair])
    for axis, (before, after) in enumerate(widths):
        if before > 0 or after > 0:
            last = x.shape[axis] - 1
            source = torch.arange(-max(before, 0), last + 1 + max(after, 0), device=x.device)
            if mode == "reflect":
                source = last - (source % max(2 * last, 1) - last).abs()
            source = source % (last + 1) if mode == "wrap" else source.clamp(0, last)
            x = x.index_select(axis, source)
    return x
