"""`leafpool reanalyse`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Argument, Option

from leafpool_server.cli import options
from leafpool_server.cli.connect import child_client, own_settings, remote_client
from leafpool_server.cli.errors import CommandError
from leafpool_server.cli.hardware_flags import HardwareFlags
from leafpool_server.cli.selfplay import assigned_settings
from leafpool_server.cli.stops import resumable
from leafpool_server.settings import AUTO_DEVICE, Settings, StartupError


def reanalyse(
    folder: Annotated[Path, Argument(metavar="DIR", help="The shards in it and below it.")],
    model: options.Model = "",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the new shards here. A run is resumed.")
    ] = None,
    in_place: Annotated[bool, Option("--in-place", help="Replace the shards instead.")] = False,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Such as simulations=200. Repeatable."),
    ] = None,
    game: Annotated[
        str | None, Option(metavar="MODULE:CLASS", help="The shards' game, if it is your own.")
    ] = None,
    server: options.Server = None,
    device: options.Device = AUTO_DEVICE,
    precision: options.Precision = Settings.precision,
    calibration: options.Calibration = None,
    cabt_library: options.CabtLibrary = None,
) -> None:
    """Refresh the targets of self-play games by searching their positions again."""
    # These are imported here, since pyarrow is slow to import.
    from leafpool_client.selfplay import SelfPlayError
    from leafpool_client.selfplay.reanalyser import Reanalyser
    from leafpool_client.selfplay.reanalysis import open_reanalysis

    if bool(out) == in_place:
        raise CommandError("choose --out DIR or --in-place")
    if out and out.resolve() == folder.resolve():
        raise CommandError("--out is the folder itself; to replace its shards, give --in-place")
    if not (model or server):
        raise CommandError("give --model, the network that is to search")
    hardware, target, decisions = HardwareFlags(device, precision, calibration), out or folder, 0
    if server:
        hardware.refuse_with_server()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), refresh_per_second=2)

    def advance(searched: int) -> None:
        nonlocal decisions
        decisions += searched
        bar.update(task, completed=run.done, description=f"{decisions:,} decisions; shards")

    try:
        changes = _search_options(assignments or [])
        with (
            open_reanalysis(folder, target) as run,
            resumable(lambda: f"Shards done in {target}: {run.done:,} of {len(run.shards):,}."),
            remote_client(server)
            if server
            else child_client(own_settings(game or run.game, model, hardware)) as client,
        ):
            searcher = Reanalyser(client, model if server else None, changes, run.sample())
            with bar:
                task = bar.add_task("shards", total=len(run.shards))
                run.run(searcher, precision, advance)
    except (SelfPlayError, OSError) as error:
        raise CommandError(str(error)) from None
    except StartupError as error:
        hint = "; for a game of your own, give --game" if "no game" in str(error) else ""
        raise CommandError(f"{error}{hint}") from None
    typer.echo(f"Shards in {target}: {run.done:,}, with the targets of {searcher.version}")


def _search_options(assignments: list[str]) -> dict[str, Any]:
    from leafpool_client.options import ConfigOptions, parse_options

    texts = assigned_settings(assignments)
    if others := sorted(texts.keys() - (ConfigOptions.__annotations__.keys() - {"priority"})):
        raise CommandError(
            f"--set {others[0]}: only the settings of a search that decide its result can change"
        )
    try:
        return dict(parse_options(texts))
    except ValueError as error:
        raise CommandError(str(error)) from None
