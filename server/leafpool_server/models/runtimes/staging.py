"""The fixed buffers through which batches reach a device, and their answers come back.

A CUDA graph has fixed shapes and addresses, so a batch is padded to the next of a few sizes. Each
call into torch also lets go of the GIL, and may wait long to have it back. So all of a batch goes
up in one copy, and all of its answers come down in one.

    request:  offsets [size + 1] | packed inputs [size, row_bytes] | legal actions
    answer:   index faults | values [size] | auxiliary values [size] | legal logits
"""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from leafpool_search import Evaluations, Game, Leaves
from leafpool_server.models.runtimes.index_guard import require_no_index_faults

SMALLEST_SIZE = 8  # a GPU takes no longer over this many than over one
LARGE_STEP = 128
WORD = 4  # bytes; both buffers count in these
COPY_STEP = 4096  # words; copies are rounded up to this, so that few views of a buffer are needed

_Words = TypeVar("_Words", Tensor, NDArray[Any])


def padded_sizes(max_batch: int) -> list[int]:
    """Sizes double at first, then grow by a fixed step, and at last by an eighth."""
    sizes = [min(SMALLEST_SIZE, max_batch)]
    while (size := sizes[-1]) < max_batch:
        step = min(size, LARGE_STEP * max(1, size // (8 * LARGE_STEP)))
        sizes.append(min(size + step, max_batch))
    return sizes


class Buffers:
    """One request and its answer, in the memory that `placement` gives to `torch.zeros`."""

    def __init__(self, game: Game, max_batch: int, **placement: Any) -> None:
        self._game, self._row_words = game, game.layout.row_bytes // WORD
        actions = max_batch * game.max_legal_actions
        words = self._actions_start(max_batch) + actions
        self._request = torch.zeros(words, dtype=torch.int32, **placement)
        self._answer = torch.zeros(1 + 2 * max_batch + actions, **placement)
        self.index_faults = self._answer[0]  # An `IndexGuard` counts them here.
        self._starts = functools.cache(functools.partial(_start_of, (self._request, self._answer)))

    def request(self, size: int, actions: int) -> Tensor:
        """Return the part of the request that is in use."""
        return self._starts(0, -(-(self._actions_start(size) + actions) // COPY_STEP))

    def answer(self, size: int, actions: int) -> Tensor:
        return self._starts(1, -(-(1 + 2 * size + actions) // COPY_STEP))

    def _actions_start(self, size: int) -> int:
        return size + 1 + size * self._row_words

    def _fields(self, request: _Words, size: int) -> tuple[_Words, _Words, _Words]:
        start = self._actions_start(size)
        rows = request[size + 1 : start].reshape(size, -1)
        return request[: size + 1], rows, request[start:][: size * self._game.max_legal_actions]


class HostBuffers(Buffers):
    def __init__(self, game: Game, max_batch: int, *, pinned: bool) -> None:
        super().__init__(game, max_batch, pin_memory=pinned)
        self._request_array, self._answer_array = self._request.numpy(), self._answer.numpy()

    def write(self, leaves: Leaves, size: int) -> None:
        offsets, rows, actions = self._fields(self._request_array, size)
        count, legal = len(leaves), len(leaves.actions)
        offsets[: count + 1], offsets[count + 1 :] = leaves.offsets, legal
        inputs = rows.view(np.uint8)
        inputs[:count], inputs[count:] = leaves.inputs, 0
        actions[:legal] = leaves.actions

    def read(self, leaves: Leaves, size: int, *, auxiliary: bool) -> Evaluations:
        require_no_index_faults(self._answer_array[0])
        answer, count = self._answer_array[1:][: 2 * size + len(leaves.actions)].copy(), len(leaves)
        second = answer[size : size + count] if auxiliary else None
        return Evaluations(answer[2 * size :], answer[:count], second)


class DeviceBuffers(Buffers):
    def __init__(self, game: Game, max_batch: int, device: torch.device) -> None:
        super().__init__(game, max_batch, device=device)
        count = max_batch * game.max_legal_actions
        self._places = torch.arange(count, dtype=torch.int32, device=device)

    def read(self, size: int) -> Tensor:
        """Return the packed inputs."""
        return self._fields(self._request, size)[1].view(torch.uint8)

    def write(self, outputs: Sequence[Tensor], size: int) -> None:
        """Pick the legal logits. Past the request's last action, the buffer holds anything."""
        offsets, _, actions = self._fields(self._request, size)
        logits, *values = outputs
        places, width = self._places[: len(actions)], self._game.logit_count
        rows = torch.searchsorted(offsets[1:-1], places, right=True, out_int32=True)
        indices = actions.clamp(0, width - 1).add_(rows, alpha=width)
        self._answer[1 + 2 * size :][: len(indices)] = logits.flatten().index_select(0, indices)
        for number, head in enumerate(values):
            self._answer[1 + number * size :][:size] = head.flatten()


def _start_of(buffers: Sequence[Tensor], which: int, steps: int) -> Tensor:
    return buffers[which][: steps * COPY_STEP]
