"""`leafpool bench`."""

import contextlib
import json
from typing import Annotated

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table
from typer import Option

from leafpool_server.cli import options
from leafpool_server.cli.errors import CommandError, show_warnings
from leafpool_server.settings import AUTO_DEVICE, Settings

# Nobody would serve larger batches than those that take this long.
SLOWEST_BATCH_SECONDS = 0.5


def bench(
    game: options.Game,
    model: Annotated[
        str | None, Option(metavar="PATH", help="A model file. Default: the bundled one.")
    ] = None,
    device: options.Device = AUTO_DEVICE,
    precision: options.Precision = Settings.precision,
    calibration: options.Calibration = None,
    threads: Annotated[int | None, Option(min=1, help="As for serve.")] = Settings.threads,
    max_batch: Annotated[int, Option(min=1, max=16384, help="The largest batch to try.")] = 1024,
    seconds: Annotated[float, Option(min=0.01, help="The time for each batch size.")] = 1.0,
    as_json: options.Json = False,
) -> None:
    """Time a model on this machine, and suggest a batch size."""
    from leafpool_search import LeafpoolError, load_game
    from leafpool_server.models import ModelError, load_model
    from leafpool_server.models.samples import sample_positions
    from leafpool_server.models.timing import suggested_batch, time_batches

    show_warnings()
    timings = []
    try:
        with Console(stderr=True).status("Timing the model"):
            rules = load_game(game)
            loaded = load_model(
                rules,
                model,
                device=device,
                precision=precision,
                calibration=calibration,
                max_batch=max_batch,
                threads=threads,
            )
            with contextlib.closing(loaded):
                leaves = rules.leaves(sample_positions(rules, loaded.max_batch))
                for size in sorted({min(2**power, len(leaves)) for power in range(15)}):
                    timings.append(time_batches(loaded, leaves.between(0, size), seconds))
                    if timings[-1].batch_seconds > SLOWEST_BATCH_SECONDS:
                        break
    except (LeafpoolError, ModelError) as error:
        raise CommandError(str(error)) from None

    suggestion = suggested_batch(timings)
    if as_json:
        rows = [timing._asdict() for timing in timings]
        about = {"model_version": loaded.version, "description": loaded.description}
        print(json.dumps({**about, "timings": rows, "max_batch": suggestion}))
        return
    headers = ("batch", "ms per batch", "positions/s")
    table = Table(*(Column(header, justify="right") for header in headers), box=SIMPLE_HEAD)
    for timing in timings:
        milliseconds = 1000 * timing.batch_seconds
        table.add_row(
            str(timing.batch), f"{milliseconds:.2f}", f"{timing.positions_per_second:,.0f}"
        )
    console = Console(highlight=False)
    console.out(loaded.description)
    console.print(table)
    console.out(f"Suggested: leafpool serve --max-batch {suggestion}")
