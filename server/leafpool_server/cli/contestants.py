"""The players of `leafpool match`: from its arguments, and on the servers that they need."""

import contextlib
import os
import shlex
import typing
from collections.abc import Sequence
from typing import NamedTuple

from leafpool_client import Client, SearchOptions, search_request
from leafpool_client.match import Player, RandomPlayer, SearchPlayer, UsiLimits, UsiPlayer
from leafpool_client.options import parse_number, parse_options
from leafpool_server.cli.connect import child_client, own_settings, remote_client
from leafpool_server.cli.errors import CommandError
from leafpool_server.cli.hardware_flags import HardwareFlags
from leafpool_server.settings import INT8

ENGINE_OPTION = "option."


class Search(NamedTuple):
    """A player that still needs its server."""

    name: str
    server: str | None
    precision: str | None
    options: SearchOptions


def read_contestant(game: str, text: str) -> Player | Search:
    """From `default`, `random`, or NAME=VALUE items with commas between them."""
    if text == "random":
        return RandomPlayer()
    try:
        items = {} if text == "default" else _items(text)
        name = items.pop("name", text)
        if "usi" in items:
            return _engine(game, name, items)
        server, precision = items.pop("server", None), items.pop("precision", None)
        options = parse_options({key.replace("-", "_"): value for key, value in items.items()})
        search_request(game, **options)  # so that a bad option fails before a server starts
    except ValueError as error:
        raise CommandError(f"the player {text!r}: {error}") from None
    return Search(name, server, precision, options)


class Contestants:
    """Without a server of the user's, each model and precision gets one, which `stack` stops."""

    def __init__(
        self, stack: contextlib.ExitStack, game: str, server: str | None, hardware: HardwareFlags
    ) -> None:
        if server:
            hardware.refuse_with_server()
        self._stack, self._game, self._server, self._hardware = stack, game, server, hardware
        self._clients: dict[object, Client] = {}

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
        else:
            client = self._own_client(options.pop("model", ""), self._hardware_of(search))
        return SearchPlayer(search.name, client, **options)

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
            settings = own_settings(self._game, model, hardware)
            self._clients[model, hardware] = self._stack.enter_context(child_client(settings))
        return self._clients[model, hardware]


def _items(text: str) -> dict[str, str]:
    items = {}
    for item in text.split(","):
        name, equals, value = item.partition("=")
        if not equals:
            raise ValueError(f"{item!r} is not default, random, or NAME=VALUE as in model=playouts")
        items[name.strip()] = value.strip()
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
