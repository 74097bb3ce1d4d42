"""The flags that say where and how a command's own server runs its models."""

from pathlib import Path
from typing import NamedTuple

from leafpool_server.cli.errors import CommandError
from leafpool_server.settings import AUTO_DEVICE, Settings


class HardwareFlags(NamedTuple):
    """Each field is named after its flag. The values are checked when a model is loaded."""

    device: str = AUTO_DEVICE
    precision: str = Settings.precision
    calibration: Path | None = None

    def settings(self) -> Settings:
        """Return the settings of a server that serves one command on this hardware."""
        return Settings(
            devices=(self.device,),
            precision=self.precision,
            calibration=self.calibration,
            metrics_port=None,
        )

    def refuse_with_server(self) -> None:
        """Raise `CommandError` for a flag that was given, so that it is not silently ignored."""
        for flag, value in self._asdict().items():
            if value != self._field_defaults[flag]:
                raise CommandError(
                    f"--{flag} has no effect with --server, which has chosen its own"
                )
