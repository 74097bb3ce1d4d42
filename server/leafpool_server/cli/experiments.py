"""`--config` for `train` and `match`, whose flags have a section each in an experiment's file."""

import difflib
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from leafpool_server.cli.errors import CommandError, reporting_errors

# These self-play settings stand in for a command's argument or flag of the same name.
_SHARED = {"train": ("game",), "match": ("game", "games", "start", "max_moves")}
_SETTINGS = "leafpool.settings"


def settings_of(context: typer.Context) -> dict[str, str]:
    """Return the self-play settings in the command's `--config` file, if it has one."""
    return dict(context.meta.get(_SETTINGS, {}))


@reporting_errors
def _read(context: typer.Context, path: Path | None) -> None:
    """Make the file's values the defaults of the flags, so that they are checked as those are."""
    if path is None:
        return
    from leafpool_client.selfplay import SelfPlayError, read_experiment  # It is slow to import.

    try:
        settings, sections = read_experiment(path)
    except SelfPlayError as error:
        raise CommandError(str(error)) from None
    command, context.meta[_SETTINGS] = context.command.name or "", settings
    defaults: dict[str, object] = {name: settings.get(name) for name in _SHARED[command]}
    flags = {
        each.opts[0].lstrip("-").replace("-", "_"): each
        for each in context.command.params
        if each.name != "config"
    }
    for name, values in sections.get(command, {}).items():
        if not (flag := flags.get(name)):
            close = difflib.get_close_matches(name, flags, n=1)
            hint = f"; did you mean {close[0]}?" if close else ""
            raise CommandError(f"{path}: {name!r} is no flag of {command}{hint}")
        if flag.multiple or flag.nargs != 1:
            defaults[str(flag.name)] = values
        elif len(values) == 1:
            defaults[str(flag.name)] = values[0]
        else:
            raise CommandError(f"{path}: {name} takes one value")
    context.default_map = {name: value for name, value in defaults.items() if value}


Config = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="An experiment in YAML. Flags override it.",
        is_eager=True,
        callback=_read,
    ),
]
