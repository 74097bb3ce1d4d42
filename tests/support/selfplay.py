"""Running `leafpool selfplay`, and reading what it wrote."""

import csv
import subprocess
import sys

from typer.testing import CliRunner

from leafpool_client.selfplay import read_games, shard_paths
from leafpool_server.cli import app


def selfplay(out, *arguments):
    """The result of the command, run in this process."""
    words = ["selfplay", "--out", *map(str, (out, *arguments))]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def start_selfplay(out, *arguments, env=None):
    command = [sys.executable, "-m", "leafpool_server", "selfplay", "--out", out, *arguments]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen(list(map(str, command)), text=True, env=env, **pipes)


def played(out, *arguments):
    """The games in `out` after a run that succeeds."""
    result = selfplay(out, *arguments)
    assert result.exit_code == 0, result.stderr
    return games_in(out)


def refusal(out, *arguments):
    """The message of a run that fails."""
    result = selfplay(out, *arguments)
    assert result.exit_code == 1, result.output
    message = result.stderr.splitlines()[-1]
    assert message.startswith("error: ")
    return message


def games_in(folder):
    return sorted(read_games(shard_paths(folder)), key=lambda game: game["seed"])


def diagnostics_in(folder):
    (path,) = folder.glob("*.search-diagnostics.csv")
    with path.open(newline="", encoding="utf-8") as file:
        return sorted(csv.DictReader(file), key=lambda row: int(row["seed"]))
