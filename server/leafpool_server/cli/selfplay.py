"""`leafpool selfplay`."""

import contextlib
import dataclasses
import functools
import importlib.util
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeAlias

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from typer import Argument, Option

from leafpool_client import Client
from leafpool_client.connection import address_list
from leafpool_client.v1 import leafpool_pb2 as pb
from leafpool_server.cli import options
from leafpool_server.cli.connect import child_client, own_settings
from leafpool_server.cli.decks import deck_setting, recipe_with_decks
from leafpool_server.cli.errors import CommandError, show_warnings
from leafpool_server.cli.followed_models import wait_for_folder, wait_for_model
from leafpool_server.cli.hardware_flags import HardwareFlags
from leafpool_server.cli.stops import resumable
from leafpool_server.settings import AUTO_DEVICE, Settings

if TYPE_CHECKING:
    from leafpool_client.selfplay import Ticks

# This starts the games, which end early if the event is set.
Games: TypeAlias = Callable[[threading.Event], "Ticks"]


def selfplay(
    out: Annotated[Path, Option(metavar="DIR", help="The run's folder. A run there is resumed.")],
    game: Annotated[str | None, Argument(help="Such as shogi or connect_four.")] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Settings in YAML. Flags override them.")
    ] = None,
    games: Annotated[int | None, Option(help="How many to play. Default: 1000.")] = None,
    first_seed: Annotated[
        int | None, Option(help="Seeds count up from here. Default: a new folder draws its own.")
    ] = None,
    start: Annotated[str | None, Option(help="Where games begin, such as an SFEN.")] = None,
    moves: Annotated[str | None, Option(help="Played from there before the first search.")] = None,
    starts: Annotated[
        Path | None, Option(metavar="FILE", help="Positions to begin at instead, one a line.")
    ] = None,
    deck: options.Decks = None,
    simulations: Annotated[
        int | None, Option(help="Of each search. Default: 32, or 64 for ISMCTS.")
    ] = None,
    max_moves: Annotated[
        int | None, Option(help="A longer game is a draw. Default: 512 for most games.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Such as c_scale=0.1. Repeatable."),
    ] = None,
    model: options.Model = "",
    models: Annotated[
        Path | None,
        Option(metavar="DIR", help="Follow the versions in this model folder. --model is a name."),
    ] = None,
    server: Annotated[
        list[str] | None,
        Option(metavar="HOST:PORT", help="Play there instead of starting a server. Repeatable."),
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Start the servers on this Ray cluster.")
    ] = None,
    device: options.Device = AUTO_DEVICE,
    precision: options.Precision = Settings.precision,
    calibration: options.Calibration = None,
    cabt_library: options.CabtLibrary = None,
    parallel_games: Annotated[
        int | None, Option(help="At once on each server. Default: enough to keep it busy.")
    ] = None,
    shard_games: Annotated[int, Option(min=1, help="The most games in a shard.")] = 1024,
    shard_seconds: Annotated[
        float, Option(min=0, help="The longest that a game waits for its shard.")
    ] = 60,
    stall_seconds: Annotated[
        float, Option(min=1, help="After this long without progress, a server counts as failing.")
    ] = 30,
    wait_seconds: Annotated[
        float, Option(min=0, help="How long a server may fail before it is left out.")
    ] = 120,
    hcpe3: Annotated[
        bool, Option("--hcpe3", help="At the end, also export shogi games for dlshogi.")
    ] = False,
) -> None:
    """Play games and write them as training data."""
    from leafpool_client import selfplay as driver  # pyarrow is slow to import

    if server and ray:
        raise CommandError("choose --server or --ray")
    if server and models:
        raise CommandError("--models has no effect with --server: give it to leafpool serve")
    hardware = HardwareFlags(device, precision, calibration)
    if server:
        hardware.refuse_with_server()
    if ray and not importlib.util.find_spec("ray"):
        raise CommandError("--ray needs the ray extra: pip install '.[ray]'")
    flags = {
        "game": game,
        "games": games,
        "first_seed": first_seed,
        "start": start,
        "moves": moves,
        "starts": starts,
        "simulations": simulations,
        "max_moves": max_moves,
        "model": model or None,
        "parallel_games": parallel_games,
    }
    show_warnings()
    try:
        settings = driver.read_settings(config) if config else {}
        settings |= assigned_settings(assignments or ())
        settings |= {name: str(value) for name, value in flags.items() if value is not None}
        recipe = recipe_with_decks(settings | deck_setting(deck))
        if hcpe3:
            with recipe.naming_lines():
                driver.require_exportable(recipe.request)
        with (
            recipe.naming_lines(),
            driver.open_run(out, recipe.experiment) as run,
            resumable(lambda: f"Games in {out}: {len(run.seeds):,}."),
        ):
            if missing := [seed for seed in recipe.seeds_in(run) if seed not in run.seeds]:
                request = recipe.request_after(run.shards)
                if server:
                    fleet = _on_servers(server, request, missing, wait_seconds, stall_seconds)
                else:
                    own = _settings_for(request, hardware, models)
                    # Such a server never comes back from an error, but may from a stall.
                    patience = stall_seconds + wait_seconds
                    fleet = _on_own_servers(ray, own, request, missing, shard_games, patience)
                with fleet as played, _progress(played, len(recipe.seeds), len(missing)) as shown:
                    driver.record(run, shown, shard_games, shard_seconds)
            if hcpe3:
                driver.write_hcpe3(out / driver.HCPE3_FILE, driver.read_games(run.shards))
        typer.echo(f"Games in {out}: {len(run.seeds):,}")
        report_resignations(run.shards)
    except (driver.SelfPlayError, OSError) as error:
        raise CommandError(str(error)) from None


def assigned_settings(assignments: Iterable[str]) -> dict[str, str]:
    """The settings that the flags `--set` give."""
    from leafpool_client.selfplay import setting_name

    settings = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise CommandError(f"--set takes NAME=VALUE, not {assignment!r}")
        settings[setting_name(name)] = text.strip()
    return settings


def report_resignations(shards: Iterable[Path]) -> None:
    """Print how many of these games were resigned, and how many wrongly, if any was."""
    import pyarrow as pa

    from leafpool_client.selfplay import RESIGNATION_COLUMNS, count_resignations, read_shard

    tables = [read_shard(shard, RESIGNATION_COLUMNS) for shard in shards]
    counts = count_resignations(pa.concat_tables(tables))
    if counts.played_out:
        typer.echo(
            f"Resigned: {counts.resigned:,}. False resignations: {counts.false:,} of the "
            f"{counts.played_out:,} that were played out ({counts.false_rate:.1%})"
        )
    elif counts.resigned:
        typer.echo(f"Resigned: {counts.resigned:,}. None was played out to check it")


def _settings_for(
    request: pb.SelfPlayRequest, hardware: HardwareFlags, models: Path | None
) -> Settings:
    """Return the settings of the command's own servers. A model's path moves there from `request`.

    The paths are absolute, because a Ray worker has another working directory.
    """
    if hardware.calibration:
        hardware = hardware._replace(calibration=hardware.calibration.absolute())
    game, path = request.position.game, request.model
    if models:
        return dataclasses.replace(own_settings(game, "", hardware), model_folder=models.absolute())
    request.ClearField("model")
    return own_settings(game, os.path.abspath(path) if os.path.exists(path) else path, hardware)


@contextlib.contextmanager
def _on_servers(
    addresses: list[str],
    request: pb.SelfPlayRequest,
    seeds: list[int],
    wait_seconds: float,
    stall_seconds: float,
) -> Iterator[Games]:
    from leafpool_client.selfplay import play_in_ticks

    with contextlib.ExitStack() as stack:
        clients = {each: stack.enter_context(Client(each)) for each in address_list(addresses)}
        yield functools.partial(play_in_ticks, clients, request, seeds, wait_seconds, stall_seconds)


@contextlib.contextmanager
def _on_own_servers(
    ray: str | None,
    settings: Settings,
    request: pb.SelfPlayRequest,
    seeds: list[int],
    range_games: int,
    stall_seconds: float,
) -> Iterator[Games]:
    from leafpool_client.selfplay import play_in_ticks

    wait_for_folder(settings, stall_seconds)
    if ray:
        from leafpool_server.cli.ray_fleet import joined_cluster, play_on_ray

        with joined_cluster(ray, settings) as placed:
            yield functools.partial(play_on_ray, placed, request, seeds, range_games, stall_seconds)
    else:
        # On a thread of this process, the server would wait for the GIL while shards are made.
        with child_client(settings) as client:
            wait_for_model(client, settings, request.model, stall_seconds)
            servers = {"the embedded server": client}
            yield functools.partial(play_in_ticks, servers, request, seeds, 0, stall_seconds)


@contextlib.contextmanager
def _progress(games: Games, total: int, missing: int) -> Iterator[Games]:
    """Gives `games` back, and shows on stderr how many have passed."""
    columns = (
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[rate]}"),
    )
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2) as bar:
        task = bar.add_task("games", total=total, completed=total - missing, rate="")

        def counted(stop: threading.Event) -> "Ticks":
            started, moves = time.perf_counter(), 0
            with contextlib.closing(games(stop)) as ticks:
                for batch in ticks:
                    if batch:
                        moves += batch.count_decisions()
                        rate = f"{moves / (time.perf_counter() - started):,.0f} moves/s"
                        bar.update(task, advance=len(batch), rate=rate)
                    yield batch

        yield counted
