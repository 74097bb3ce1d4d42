"""`leafpool demo`: a tour of the service, through gRPC as any client would see it."""

import dataclasses
import itertools
import time
from typing import NamedTuple

from leafpool_client import Client, ServiceError, search_request
from leafpool_server.cli import display, options
from leafpool_server.cli.connect import embedded_client
from leafpool_server.cli.display import console
from leafpool_server.cli.hardware_flags import HardwareFlags
from leafpool_server.settings import AUTO_DEVICE, Settings

SEED = 1
SHOWN_MOVES = 5


class Example(NamedTuple):
    title: str
    game: str
    start: str = ""
    moves: str = ""
    simulations: int | None = None


EXAMPLES = (
    Example("Shogi: an opening", "shogi", moves="7g7f 3c3d 2g2f 8c8d"),
    Example("Shogi: a mating problem", "shogi", start="4k4/9/4P4/9/9/9/9/9/9 b G2r2b3g4s4n4l17p 1"),
    Example(
        "Connect Four: column 4 must be blocked", "connect_four", moves="4 1 4 1 4", simulations=400
    ),
)


def demo(
    device: options.Device = AUTO_DEVICE,
    precision: options.Precision = Settings.precision,
    calibration: options.Calibration = None,
) -> None:
    """Start a server and search a few positions through gRPC."""
    games = tuple(dict.fromkeys(example.game for example in EXAMPLES))
    hardware = HardwareFlags(device, precision, calibration)
    with embedded_client(dataclasses.replace(hardware.settings(), games=games)) as client:
        for example in EXAMPLES:
            _show_example(client, example)
        _show_shared_batches(client)
    console.out("\nNext: `leafpool serve`, or `leafpool search shogi 7g7f 3c3d`.")


def _show_example(client: Client, example: Example) -> None:
    title, game, start, moves, simulations = example
    console.rule(title)
    display.show_board(client.inspect(game, start, moves))
    reply = client.search(game, start, moves, simulations=simulations, seed=SEED)
    display.show_search(reply, SHOWN_MOVES)
    console.line()


def _show_shared_batches(client: Client) -> None:
    console.rule("Many searches share the model's batches")
    openings = itertools.product("1234567", repeat=2)
    requests = [search_request("connect_four", moves=moves, seed=SEED) for moves in openings]
    began = time.perf_counter()
    results = client.search_batch(requests)
    seconds = time.perf_counter() - began
    simulations = 0
    for result in results:
        if isinstance(result, ServiceError):
            raise result
        simulations += result.stats.simulations
    console.out(
        f"All {len(requests)} two-move openings of Connect Four in one call: "
        f"{simulations:,} simulations in {seconds * 1000:.0f} ms"
    )
