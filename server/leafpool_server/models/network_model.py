"""Runs a network on threads of its own: upload, unpack, forward, gather, download."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch

from leafpool_search import Evaluations, Game, Leaves
from leafpool_server.models.base import Model
from leafpool_server.models.devices import Download, set_up_thread, upload
from leafpool_server.models.graphs import Graphs
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.network import Network, check_outputs
from leafpool_server.models.unpacking import Unpacker

# Larger batches are no faster on a CPU, and every request waits for the batch before it.
DEFAULT_MAX_BATCH = {"cpu": 128, "cuda": 1024}


class NetworkModel(Model):
    """One thread queues work on the device, and another waits for it. So the next batch is queued
    while the last still runs, and submissions finish in order."""

    def __init__(self, game: Game, network: Network, version: str, hardware: Hardware) -> None:
        wanted = hardware.max_batch or DEFAULT_MAX_BATCH[network.device.type]
        self.max_batch = min(wanted, network.batch_limit or wanted)
        self.version = version
        place = f"{network.device} (threads: {hardware.thread_count}, batch: {self.max_batch})"
        self.description = f"{version}: {network.summary} on {place}"
        self._game = game
        self._network = network
        self._unpack = Unpacker(network.device, network.input_dtype)
        self._graphs: Graphs | None = None
        setup = (network.device, hardware.thread_count)
        self._launcher = ThreadPoolExecutor(1, f"model-{game.name}", set_up_thread, setup)
        self._collector = ThreadPoolExecutor(1, f"results-{game.name}", set_up_thread, setup)
        try:
            # Even with no graph, CUDA needs few sizes: cuDNN makes and keeps a plan for each.
            if network.use_graphs or network.device.type == "cuda":
                self._launcher.submit(self._capture).result()
            for rows in (1, self.max_batch):
                self.evaluate(_blank_leaves(game, rows))
        except Exception:
            self.close()
            raise

    def submit(self, parts: Sequence[Leaves]) -> Future[list[Evaluations]]:
        download = self._launcher.submit(self._launch, parts)
        return self._collector.submit(lambda: Evaluations(*download.result().wait()).split(parts))

    def close(self) -> None:
        self._launcher.shutdown()
        self._collector.shutdown()
        self._graphs = None  # frees their memory now, and not at some collection

    @torch.inference_mode()
    def _capture(self) -> None:
        layout, device = self._game.layout, self._network.device
        buffer = torch.zeros(self.max_batch, layout.row_bytes, dtype=torch.uint8, device=device)
        self._graphs = Graphs(
            lambda rows: self._network.forward(*self._unpack(layout, rows)),
            buffer,
            capture=self._network.use_graphs,
        )

    @torch.inference_mode()
    def _launch(self, parts: Sequence[Leaves]) -> Download:
        batches = [self._forward(batch) for batch in _batches(parts, self.max_batch)]
        return Download([torch.cat(pieces) for pieces in zip(*batches, strict=True)])

    def _forward(self, batch: Sequence[Leaves]) -> list[torch.Tensor]:
        """The legal logits and the value heads, each flat, in float32 and in new memory."""
        counts = np.concatenate([piece.action_counts() for piece in batch])
        legal = np.repeat(np.arange(len(counts)) * self._game.logit_count, counts)
        legal += np.concatenate([piece.actions for piece in batch])
        device = self._network.device
        indices = upload([legal], torch.int64, device)

        if self._graphs and all(piece.layout == self._game.layout for piece in batch):
            outputs = self._graphs(upload([piece.inputs for piece in batch], torch.uint8, device))
        else:
            outputs = self._network.forward(*self._inputs(batch))
        check_outputs(self._game, outputs, len(counts))
        logits, *values = outputs
        heads = [value.flatten().to(torch.float32, copy=True) for value in values]
        return [logits.take(indices).float(), *heads]

    def _inputs(self, batch: Sequence[Leaves]) -> list[torch.Tensor]:
        groups = []
        for layout, pieces in itertools.groupby(batch, lambda piece: piece.layout):
            rows = upload([piece.inputs for piece in pieces], torch.uint8, self._network.device)
            groups.append(self._unpack(layout, rows))
        if len(groups) == 1:
            return groups[0]
        return [torch.cat(tensors) for tensors in zip(*groups, strict=True)]


def _batches(parts: Sequence[Leaves], size: int) -> Iterator[list[Leaves]]:
    """The rows of `parts` in order, cut into batches of `size` and a last one of the rest."""
    batch: list[Leaves] = []
    room = size
    for part in parts:
        start = 0
        while start < len(part):
            stop = min(len(part), start + room)
            batch.append(part.between(start, stop))
            room -= stop - start
            start = stop
            if room == 0:
                yield batch
                batch, room = [], size
    if batch:
        yield batch


def _blank_leaves(game: Game, rows: int) -> Leaves:
    inputs = np.zeros((rows, game.layout.row_bytes), np.uint8)
    return Leaves(
        game.layout, inputs, np.arange(rows + 1, dtype=np.int32), np.zeros(rows, np.int32)
    )
