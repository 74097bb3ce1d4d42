"""What an operator asks of the hardware. It is checked without importing torch."""

import re
from dataclasses import dataclass
from pathlib import Path

from leafpool_server.machine import usable_cores
from leafpool_server.models.base import ModelError
from leafpool_server.settings import INT8

AUTO = "auto"
PRECISIONS = (AUTO, "float32", "float16", "bfloat16", INT8)
MAX_DEFAULT_THREADS = 8  # the boards are small, and more threads mostly wait for each other


@dataclass(frozen=True)
class Hardware:
    """Where and how a model runs. `None` and "auto" leave the choice to Leafpool."""

    device: str = AUTO
    precision: str = AUTO
    max_batch: int | None = None
    threads: int | None = None
    calibration: Path | None = None  # self-play shards, on which int8 learns its ranges
    prefers_int8: bool = False  # for "auto" on the CPU, as long as it works

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", self.device):
            raise ModelError(f"device: {self.device!r} is not auto, cpu, cuda or cuda:N")
        if self.precision not in PRECISIONS:
            raise ModelError(f"precision: {self.precision!r} is not one of {', '.join(PRECISIONS)}")
        if self.calibration is not None:
            if self.precision != INT8:
                raise ModelError(f"calibration: it is for the precision {INT8} alone")
            if not self.calibration.is_dir():
                raise ModelError(f"calibration: {self.calibration} is not a folder")
        for field in ("max_batch", "threads"):
            if (count := getattr(self, field)) is not None and count < 1:
                raise ModelError(f"{field}: {count} is less than 1")

    @property
    def thread_count(self) -> int:
        """By default one core is left to the engine and the event loop.

        A network's threads meet after every layer, so one that loses its core stalls them all.
        """
        return self.threads or max(1, min(usable_cores() - 1, MAX_DEFAULT_THREADS))
