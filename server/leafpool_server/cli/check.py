"""`leafpool check`."""

import contextlib
import math
import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from typer import Argument, Option

from leafpool_server.cli import options
from leafpool_server.cli.errors import CommandError

if TYPE_CHECKING:
    from leafpool_search.plugin.audit.thorough import Audit, Check

DEFAULT_GAMES, DEFAULT_SECONDS = 200, 30
GAME_SECONDS = 10  # By default a game is cut off after this. Its replays then take as long again.


def check(
    game: Annotated[
        str, Argument(help="module:Name, an installed or built-in game, or openspiel:NAME.")
    ],
    games: Annotated[
        int | None,
        Option(
            min=1,
            help=f"Random games to play. Default: {DEFAULT_GAMES}, "
            f"or as many as begin within {DEFAULT_SECONDS} seconds.",
        ),
    ] = None,
    seed: Annotated[int, Option(min=0, help="Of the games.")] = 0,
    start: options.Start = "",
) -> None:
    """Look for faults in a game's rules, by playing random games."""
    from leafpool_search import LeafpoolError
    from leafpool_search.plugin.audit.targets import audit_of

    # What the game prints must not mix with the result.
    with Console(stderr=True).status("Checking"), contextlib.redirect_stdout(sys.stderr):
        try:
            audit = audit_of(game, start, seed)
        except LeafpoolError as error:
            raise CommandError(str(error)) from None
        began = time.monotonic()
        for _ in range(games or DEFAULT_GAMES):
            audit.play_game(math.inf if games else GAME_SECONDS)
            if audit.is_spoiled or (not games and time.monotonic() - began > DEFAULT_SECONDS):
                break
    _report(audit)
    if audit.faults:
        raise typer.Exit(1)


def _report(audit: "Audit") -> None:
    unfinished = f", of which {audit.unfinished:,} did not end" if audit.unfinished else ""
    turns, results = audit.turns, audit.results
    games, positions = _counted(audit.games, "random game"), _counted(turns.total(), "position")
    typer.echo(f"{audit.name}: {positions} in {games}{unfinished}")
    typer.echo(
        f"The players had {turns[0]:,} and {turns[1]:,} turns, and won {results[1]:,} and "
        f"{results[-1]:,} games, with {results[0]:,} drawn.\n"
    )
    for each in audit.checks:
        typer.echo(_verdict(each, bool(audit.faults)))
    for fault in audit.faults:
        typer.echo(f"\nfault: {fault}\n  {fault.reproduction}")
        if fault.place:
            typer.echo(f"  at {fault.place}")
    typer.echo(f"\n{_counted(len(audit.faults), 'fault')} found")


def _verdict(check: "Check", has_faults: bool) -> str:
    if check.faults:
        return f"FAULT    {check.claim}"
    if check.passes:
        return f"ok       {check.claim} ({_counted(check.passes, check.unit)})"
    return f"skipped  {check.claim}: {'a fault came first' if has_faults else check.why_not}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
