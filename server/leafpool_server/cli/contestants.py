"""The players of `leafpool match`: from its arguments, and on the servers that they need."""

import collections
import contextlib
import dataclasses
import os
import shlex
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from leafpool_client import Client, SearchOptions, search_request
from leafpool_client.match import Player, RandomPlayer, SearchPlayer, UsiLimits, UsiPlayer
from leafpool_client.messages import BUDGETS
from leafpool_client.options import parse_number, parse_options
from leafpool_server.cli.connect import child_client, own_settings, remote_client
from leafpool_server.cli.errors import CommandError
from leafpool_server.cli.hardware_flags import HardwareFlags
from leafpool_server.cli.run_versions import run_versions
from leafpool_server.settings import INT8

ENGINE_OPTION = "option."
NO_NETWORK = ("uniform", "playouts")
MAX_LOADED_FILES = 8  # A round robin of more loads some of them again.


class Search(NamedTuple):
    """A player that still needs its server."""

    name: str
    server: str | None
    precision: str | None
    options: SearchOptions
    run_file: Path | None = None  # It is set for a version of a training run.


def read_contestants(
    game: str, text: str, versions: int, defaults: Mapping[str, str] | None = None
) -> Sequence[Player | Search]:
    """From `default`, `random`, or NAME=VALUE items with commas between them.

    A run's folder may come before the items, and stands for up to so many of its `versions`.
    So may a model. A search has the options in `defaults` unless its items give others.
    """
    if text == "random":
        return [RandomPlayer()]
    try:
        items = {} if text == "default" else _items(text)
        if "usi" in items:
            return [_engine(game, items.pop("name", text), items)]
        name, run = items.pop("name", text), items.pop("run", None)
        server, precision = items.pop("server", None), items.pop("precision", None)
        own = {key.replace("-", "_"): value for key, value in items.items()}
        replaced = BUDGETS if BUDGETS & own.keys() else set()
        kept = {key: value for key, value in (defaults or {}).items() if key not in replaced}
        options = parse_options(kept | own)
        search_request(game, **options)  # so that a bad option fails before a server starts
        if run is None:
            return [Search(name, server, precision, options)]
        if "model" in options:
            raise ValueError("a run's folder takes no model")
        return [
            Search(f"{name} ({version})", server, precision, options, file)
            for version, file in run_versions(Path(run), game, versions).items()
        ]
    except ValueError as error:
        raise CommandError(f"the player {text!r}: {error}") from None


def number_namesakes(players: Sequence[Player]) -> None:
    """Make the names differ, since ratings and records know a player by its name alone."""
    counts = collections.Counter(player.name for player in players)
    for number, player in enumerate(players, 1):
        if counts[player.name] > 1:
            player.name += f" #{number}"


class Contestants:
    """Without a server of the user's, each model and precision gets one, which `stack` stops.

    Among more than two players, the files of one precision share a server instead, and requests
    name them by version.
    """

    def __init__(
        self, stack: contextlib.ExitStack, game: str, server: str | None, hardware: HardwareFlags
    ) -> None:
        if server:
            hardware.refuse_with_server()
        self._stack, self._game, self._server, self._hardware = stack, game, server, hardware
        self._clients: dict[object, Client] = {}
        self._shared_files: dict[Path, str] = {}  # with the version of each

    def players(self, contestants: Sequence[Player | Search]) -> list[Player]:
        """Check all of the contestants first, since a server takes seconds to start."""
        searches = [each for each in contestants if isinstance(each, Search)]
        for search in searches:
            if search.precision and (search.server or self._server):
                raise CommandError(
                    f"the player {search.name!r}: precision has no effect on a running server, "
                    "which has chosen its own"
                )
        calibrated = any(
            self._hardware_of(each).calibration for each in searches if not each.server
        )
        if self._hardware.calibration and not calibrated:
            raise CommandError("--calibration needs a player whose precision is int8")
        if len(contestants) > 2:
            files = (self._own_file(each) for each in searches)
            self._shared_files = {file: _version(file) for file in files if file}
        return [each if isinstance(each, Player) else self._player(each) for each in contestants]

    def rules(self) -> Client:
        """Any player's server will do as the referee."""
        if self._server:
            return self._remote_client(self._server)
        if self._clients:
            return next(iter(self._clients.values()))
        return self._own_client("uniform", self._hardware)

    def _player(self, search: Search) -> Player:
        options = search.options.copy()
        if server := search.server or self._server:
            client = self._remote_client(server)
            if search.run_file:
                options["model"] = _version(search.run_file)
        elif (file := self._own_file(search)) and self._shared_files:
            client = self._own_client("uniform", self._hardware_of(search))
            options["model"] = self._shared_files[file]
        else:
            model = options.pop("model", str(search.run_file or ""))
            client = self._own_client(model, self._hardware_of(search))
        return SearchPlayer(search.name, client, **options)

    def _own_file(self, search: Search) -> Path | None:
        """Return the player's model file, if a server of this command is to load one."""
        if search.server or self._server:
            return None
        model = search.options.get("model", "")
        return Path(model) if model and model not in NO_NETWORK else search.run_file

    def _hardware_of(self, search: Search) -> HardwareFlags:
        """Only a player in int8 gets the calibration, so that its opponent may be in float32."""
        precision = search.precision or self._hardware.precision
        calibration = self._hardware.calibration if precision == INT8 else None
        return HardwareFlags(self._hardware.device, precision, calibration)

    def _remote_client(self, server: str) -> Client:
        if server not in self._clients:
            self._clients[server] = self._stack.enter_context(remote_client(server))
        return self._clients[server]

    def _own_client(self, model: str, hardware: HardwareFlags) -> Client:
        if (model, hardware) not in self._clients:
            settings = dataclasses.replace(
                own_settings(self._game, model, hardware),
                version_files=tuple(self._shared_files),
                max_versions=MAX_LOADED_FILES,
            )
            self._clients[model, hardware] = self._stack.enter_context(child_client(settings))
        return self._clients[model, hardware]


def _version(file: Path) -> str:
    from leafpool_server.models import ModelError
    from leafpool_server.models.loading import file_version

    if not file.is_file():
        raise CommandError(f"{file}: no such file")
    try:
        return file_version(file)
    except ModelError as error:
        raise CommandError(f"{file}: {error}") from None


def _items(text: str) -> dict[str, str]:
    items = {}
    for place, item in enumerate(text.split(",")):
        name, equals, value = item.partition("=")
        if equals:
            items[name.strip()] = value.strip()
        elif place == 0 and os.path.isdir(item):
            items["run"] = item
        elif place == 0 and (item in NO_NETWORK or os.path.isfile(item)):
            items["model"] = item
        else:
            raise ValueError(
                f"{item!r} is not default, random, or NAME=VALUE as in model=playouts, "
                "and is no run's folder or model file"
            )
    return items


def _words(line: str) -> list[str]:
    """Split as a shell does, except that a backslash is no escape where paths are made of them."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = lexer.escape.replace(os.sep, "")
    return list(lexer)


def _engine(game: str, name: str, items: dict[str, str]) -> Player:
    if game != "shogi":
        raise ValueError("a USI engine plays shogi alone")
    line = items.pop("usi")
    if not (command := [line] if os.path.isfile(line) else _words(line)):
        raise ValueError("usi: no command is given")
    kinds = typing.get_type_hints(UsiLimits)
    options: dict[str, str] = {}
    limits: dict[str, typing.Any] = {}
    for key, value in items.items():
        if key.startswith(ENGINE_OPTION):
            options[key.removeprefix(ENGINE_OPTION)] = value
        elif key in kinds:
            limits[key] = parse_number(key, value, whole=kinds[key] is int)
        else:
            raise ValueError(f"{key!r} is not {ENGINE_OPTION}NAME or one of {', '.join(kinds)}")
    return UsiPlayer(name, command, UsiLimits(**limits), options)
