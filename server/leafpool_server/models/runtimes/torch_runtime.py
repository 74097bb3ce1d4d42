"""Torch, one operator after another, on any device."""

import platform
import threading
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.fx import GraphModule

from leafpool_search import Evaluations, Game, Leaves
from leafpool_search.evaluation.layout import InputLayout
from leafpool_server.models.devices import CPU
from leafpool_server.models.network import check_outputs
from leafpool_server.models.runtimes.base import Runtime
from leafpool_server.models.runtimes.placement import placed
from leafpool_server.models.unpacking import Unpacker


class TorchRuntime(Runtime):
    """Runs a graph eagerly, and modifies the `module` that it is given.

    With no `precision` it is a float32 reference, which leaves torch's choice of back ends alone.
    """

    def __init__(
        self,
        game: Game,
        module: GraphModule,
        device: torch.device,
        precision: str | None,
        threads: int,
        max_batch: int,
    ) -> None:
        super().__init__(
            f"{precision} on {device} (torch, threads: {threads}, batch: {max_batch})", max_batch
        )
        self._game, self._device, self._threads = game, device, threads
        self._dtype: torch.dtype = getattr(torch, precision or "float32")
        if precision:
            _choose_back_ends(device, self._dtype)
        self.module = placed(module, device, self._dtype)
        # Inputs stay float32 until a layer needs them lower, since they may be ids.
        self._unpack = Unpacker(device)
        self._lock = threading.Lock()

    def run(self, leaves: Leaves) -> Evaluations:
        indices = leaves.action_rows() * self._game.logit_count + leaves.actions
        with self._lock, torch.inference_mode():
            if torch.get_num_threads() != self._threads:  # each thread has a count of its own
                torch.set_num_threads(self._threads)
            rows = torch.tensor(leaves.inputs, device=self._device)
            logits, *values = self._forward(leaves.layout, rows)
            legal = logits.take(torch.from_numpy(indices).to(self._device, torch.int64))
            heads = (head.flatten().to(CPU, torch.float32, copy=True) for head in (legal, *values))
            return Evaluations(*(head.numpy() for head in heads))

    def _forward(self, layout: InputLayout, rows: Tensor) -> Sequence[Tensor]:
        lowered = self._dtype != torch.float32
        # Autocast keeps sums, powers and softmaxes in float32. What it caches, no graph may use.
        with torch.autocast(self._device.type, self._dtype if lowered else None, lowered, False):
            outputs: Sequence[Tensor] = self.module(*self._unpack(layout, rows))
        check_outputs(self._game, outputs, len(rows))
        return outputs


def _choose_back_ends(device: torch.device, dtype: torch.dtype) -> None:
    """Torch keeps these choices for the whole process."""
    if device != CPU:
        if dtype == torch.float32:
            torch.backends.cudnn.allow_tf32 = False  # which would round products to 10 bits
    elif platform.machine() == "aarch64":
        # There oneDNN sets up each convolution anew on every call, which in float32 costs more
        # than it saves. In half precision nothing else is fast.
        torch.backends.mkldnn.enabled = dtype != torch.float32  # type: ignore[assignment]
