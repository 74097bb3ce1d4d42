"""Gives the memory of retired models back to the system."""

import asyncio
import gc

from leafpool_server.machine import give_back_free_heap

DELAY_SECONDS = 1  # until the calls that used a model have sent their replies


class Reclaimer:
    """Reclaiming stops the process for about 0.1 s, so models that end together share that."""

    def __init__(self) -> None:
        self._due = False

    def model_ended(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_later(DELAY_SECONDS, self._reclaim)

    def _reclaim(self) -> None:
        self._due = False
        # Reference cycles hold the weights of a `torch.export` program.
        gc.collect()
        give_back_free_heap()
