"""`leafpool match`."""

import contextlib
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typer import Argument, Option

from leafpool_client import match as matches
from leafpool_client.match import Estimate, GameRecord, Summary
from leafpool_server.cli import options, shogi_records
from leafpool_server.cli.contestants import Contestants, read_contestant
from leafpool_server.cli.display import console
from leafpool_server.cli.errors import CommandError
from leafpool_server.cli.hardware_flags import HardwareFlags
from leafpool_server.settings import AUTO_DEVICE, Settings


def match(
    game: options.Game,
    a: Annotated[str, Argument(help="A player: default, random, or NAME=VALUE,... as below.")],
    b: Annotated[str, Argument(help="Its opponent.")],
    games: Annotated[int, Option(min=2, help="An even number: two from each opening.")] = 100,
    start: options.Start = "",
    opening_plies: Annotated[
        int | None, Option(min=0, help="Random moves in an opening. Default: 4, or 0 after a deal.")
    ] = None,
    openings: Annotated[
        Path | None, Option(metavar="FILE", help="Openings to use instead, one a line.")
    ] = None,
    max_moves: Annotated[
        int | None, Option(min=1, help="A longer game is a draw. Default: 512 for most games.")
    ] = None,
    seed: Annotated[int, Option(help="Decides the openings, the deals and all noise.")] = 0,
    parallel: Annotated[
        int | None, Option(min=1, max=1024, help="Games at once. Default: 32, or 1 on a clock.")
    ] = None,
    records: Annotated[
        Path | None, Option(metavar="FILE", help="Save the games in this new file, as JSON Lines.")
    ] = None,
    kif: Annotated[
        Path | None, Option(metavar="DIR", help="Save each shogi game in this new folder.")
    ] = None,
    server: options.Server = None,
    device: options.Device = AUTO_DEVICE,
    precision: options.Precision = Settings.precision,
    calibration: options.Calibration = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Play two searches, models or USI engines against each other.

    \b
    A player is a list with commas, such as:
      simulations=200,model=new.safetensors    any option of `leafpool search`
      precision=int8,seconds=0.1               in place of --precision
      usi=./engine,byoyomi=0.2,option.Threads=1
    """
    if games % 2:
        raise CommandError(f"--games: {games} is odd, and each opening is played from both sides")
    if openings and (start or opening_plies is not None):
        raise CommandError("--openings goes with neither --start nor --opening-plies")
    if kif and game != "shogi":
        raise CommandError("--kif is for shogi alone")
    for path in (records, kif):
        if path and path.exists():
            raise CommandError(f"{path} already exists")
    try:
        if records:
            records.parent.mkdir(parents=True, exist_ok=True)
        entries = [read_contestant(game, text) for text in (a, b)]
        with contextlib.ExitStack() as stack:
            hardware = HardwareFlags(device, precision, calibration)
            contestants = Contestants(stack, game, server, hardware)
            first, second = contestants.players(entries)
            rules, pairs = contestants.rules(), games // 2
            if openings:
                listed = matches.read_openings(rules, game, openings)
                chosen = [listed[pair % len(listed)] for pair in range(pairs)]
            else:
                chosen = matches.random_openings(
                    rules, game, pairs, start=start, plies=opening_plies, seed=seed
                )
            played = matches.Match(rules, game, first, second, chosen, seed, max_moves)
            ended = stack.enter_context(contextlib.closing(played.play(parallel)))
            summary = _follow(ended, games, records, kif)
    except (matches.MatchError, OSError) as error:
        raise CommandError(str(error)) from None
    if summary is None:
        raise CommandError("the match was interrupted before a pair of games had ended")
    (_show_json if as_json else _show)(first.name, second.name, summary)
    if summary.games < games:
        raise CommandError("the match was interrupted")


def _follow(
    games: Iterable[GameRecord], total: int, records: Path | None, kif: Path | None
) -> Summary | None:
    """Save and count the games as they end, until the last or Ctrl-C."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), refresh_per_second=2)
    ended: list[GameRecord] = []
    wins = draws = 0
    with bar, contextlib.suppress(KeyboardInterrupt):
        task = bar.add_task("games", total=total)
        for record in games:
            ended.append(record)
            if records:
                with records.open("a", encoding="utf-8") as file:
                    matches.write_record(file, record)
            if kif:
                kif.mkdir(parents=True, exist_ok=True)
                number = 2 * record["pair"] + record["side_of_a"] + 1
                shogi_records.write_kif(kif / f"{number:04}.kifu", record)
            wins += record["winner"] == record["side_of_a"]
            draws += record["winner"] is None
            losses = len(ended) - wins - draws
            bar.update(task, advance=1, description=f"+{wins} ={draws} -{losses}")
    return matches.summarize(ended)


def _show(a: str, b: str, summary: Summary) -> None:
    def figure(estimate: Estimate, form: str) -> str:
        return "{} (95%: {} to {})".format(*(format(number, form) for number in estimate))

    rules = ", ".join(f"{rule.replace('_', ' ')} {n}" for rule, n in summary.rules.items())
    console.out(f"A:      {a}\nB:      {b}")
    console.out(f"Games:  A won {summary.wins}, drew {summary.draws} and lost {summary.losses}")
    console.out(f"Ends:   {rules}")
    console.out(f"Score:  {figure(summary.score, '.1%')}")
    console.out(f"Payoff: {figure(summary.payoff, '+.3f')}")
    console.out(f"Elo:    {figure(summary.elo, '+z.0f')}", style="bold")
    if summary.distinct_games < summary.games:
        console.out(f"Only {summary.distinct_games} of the {summary.games} games differ.")


def _show_json(a: str, b: str, summary: Summary) -> None:
    fields = summary._asdict()
    for name, value in fields.items():
        if isinstance(value, Estimate):  # JSON has no infinity
            fields[name] = {k: x if math.isfinite(x) else None for k, x in value._asdict().items()}
    print(json.dumps({"a": a, "b": b, **fields}))
