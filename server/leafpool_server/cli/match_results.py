"""What `leafpool match` prints: a summary of two players, or an Elo table of many."""

import json
import math
from collections.abc import Sequence
from typing import Any

from rich.table import Column, Table
from rich.text import Text

from leafpool_client.match import Estimate, GameRecord, Rating, Summary, rate, summarize
from leafpool_client.match.ratings import by_pairing
from leafpool_server.cli.display import console


def show_summary(a: str, b: str, summary: Summary, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"a": a, "b": b, **_fields(summary)}))
        return

    def figure(estimate: Estimate, form: str) -> str:
        return "{} (95%: {} to {})".format(*(format(number, form) for number in estimate))

    rules = ", ".join(f"{rule.replace('_', ' ')} {n}" for rule, n in summary.rules.items())
    console.out(f"A:      {a}\nB:      {b}")
    console.out(f"Games:  A won {summary.wins}, drew {summary.draws} and lost {summary.losses}")
    console.out(f"Ends:   {rules}")
    console.out(f"Score:  {figure(summary.score, '.1%')}")
    console.out(f"Payoff: {figure(summary.payoff, '+.3f')}")
    console.out(f"Elo:    {figure(summary.elo, '+z.0f')}", style="bold")
    _warn_of_repeats([summary])


def show_ratings(games: Sequence[GameRecord], as_json: bool) -> None:
    ratings = rate(games)
    pairings = {
        names: summary for names, each in by_pairing(games).items() if (summary := summarize(each))
    }
    if as_json:
        summaries = [{"a": a, "b": b, **_fields(each)} for (a, b), each in pairings.items()]
        print(json.dumps({"players": list(map(_fields, ratings)), "pairings": summaries}))
        return
    figures = (Column(name, justify="right") for name in ("Elo", "95%", "Score", "Games"))
    table = Table(Column("Player", overflow="fold"), *figures, box=None, pad_edge=False)
    for name, count, score, (elo, low, high) in ratings:
        interval = f"{low:+z.0f} to {high:+z.0f}"
        table.add_row(Text(name), f"{elo:+z.0f}", interval, f"{score:.1%}", str(count))
    console.print(table)
    _warn_of_repeats(list(pairings.values()))


def _warn_of_repeats(summaries: Sequence[Summary]) -> None:
    distinct = sum(summary.distinct_games for summary in summaries)
    if distinct < (games := sum(summary.games for summary in summaries)):
        console.out(f"Only {distinct} of the {games} games differ.")


def _fields(result: Summary | Rating) -> dict[str, Any]:
    fields = result._asdict()
    for name, value in fields.items():
        if isinstance(value, Estimate):  # JSON has no infinity
            fields[name] = {k: x if math.isfinite(x) else None for k, x in value._asdict().items()}
    return fields
