"""`leafpool usi`, which is also the `leafpool-usi` executable."""

import contextlib
import dataclasses
import importlib.metadata
import io
import locale
from collections.abc import Iterator
from pathlib import Path

import typer

from leafpool_client import Client, ServiceError
from leafpool_client.usi.engine import Engine
from leafpool_client.usi.options import Options
from leafpool_client.usi.questions import GAME, MATE_GAME
from leafpool_server.cli import options
from leafpool_server.cli.connect import child_client, own_settings
from leafpool_server.cli.hardware_flags import HardwareFlags
from leafpool_server.cli.stdio import take_stdin, take_stdout
from leafpool_server.settings import AUTO_DEVICE, INT8, Settings, StartupError

# The server has this one client, and `USI_Hash` limits each of its trees.
UNLIMITED_MB = 2**20


def usi(
    server: options.Server = None,
    model: options.Model = "",
    device: options.Device = AUTO_DEVICE,
    precision: options.Precision = Settings.precision,
    calibration: options.Calibration = None,
) -> None:
    """Be a shogi engine on stdin and stdout. The flags set the defaults of its options."""
    name = f"Leafpool {importlib.metadata.version('leafpool')}"
    defaults = Options(
        server=server or "",
        model=model,
        device=device,
        precision=precision,
        calibration=str(calibration or ""),
    )
    with (
        take_stdin() as commands,
        io.TextIOWrapper(take_stdout(), "utf-8", "replace") as output,
    ):
        Engine(name, defaults, _start_server, output).run(map(_decoded, commands))


def main() -> None:
    """GUIs run an engine with no arguments."""
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command()(usi)
    app()


def _decoded(line: bytes) -> str:
    """Older GUIs for Windows write a file's name in the system's encoding, such as Shift_JIS."""
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError:
        return line.decode(locale.getencoding(), "replace")


@contextlib.contextmanager
def _start_server(chosen: Options) -> Iterator[Client]:
    # A GUI keeps every option, so the folder may be left over from a game in int8.
    calibrates = chosen.calibration and chosen.precision == INT8
    calibration = Path(chosen.calibration) if calibrates else None
    hardware = HardwareFlags(chosen.device, chosen.precision, calibration)
    settings = own_settings(GAME, chosen.model, hardware)
    settings = dataclasses.replace(
        settings,
        models={**settings.models, MATE_GAME: "uniform"},
        threads=chosen.threads or None,
        search_threads=1,  # One tree needs no more.
        tree_memory_mb=UNLIMITED_MB,
    )
    try:
        with child_client(settings) as client:
            yield client
    except StartupError as error:
        raise ServiceError(str(error)) from None
