"""Runs the chosen suites and prints one table."""

import argparse
import importlib
import os
import pkgutil
import platform
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table

from benchmarks import suites
from benchmarks.measure import Options, Row

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; default: all")
    parser.add_argument("--seed", type=int, default=Options.seed, help="draws the positions")
    parser.add_argument("--rounds", type=int, default=Options.rounds, help="the best one counts")
    parser.add_argument("--seconds", type=float, default=Options.seconds, help="of each round")
    parser.add_argument("--dlshogi", type=Path, help="its USI executable, for ONNX Runtime")
    parser.add_argument("--baseline", type=Path, help="a checkout of another commit of Leafpool")
    parser.add_argument("--minizero", type=Path, help="its Hex search; see peers/minizero.py")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite {', '.join(sorted(unknown))}; there are {', '.join(SUITES)}")
    if not (arguments.rounds > 0 and arguments.seconds > 0):
        parser.error("--rounds and --seconds must be above zero")
    options = Options(
        **{name: value for name, value in vars(arguments).items() if name != "suites"}
    )

    rows: list[Row] = []
    for name in arguments.suites or SUITES:
        with Console(stderr=True).status(name):
            rows += importlib.import_module(f"{suites.__name__}.{name}").run(options)
    Console(width=160).print(_table(rows))


def _table(rows: list[Row]) -> Table:
    table = Table(
        "Work",
        "Unit",
        Column("Leafpool", justify="right"),
        "Fastest peer",
        Column("Peer", justify="right"),
        Column("Ratio", justify="right"),
        caption=f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}",
    )
    for work, unit, leafpool, peer in rows:
        beside = (peer.name, _figure(peer.value), f"{leafpool / peer.value:.3g}x") if peer else ()
        table.add_row(work, unit, _figure(leafpool), *beside)
    return table


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


if __name__ == "__main__":
    main()
