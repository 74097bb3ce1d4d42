"""The players of `leafpool match`: from its arguments, and on the servers that they need."""

import contextlib
import os
import shlex
import typing
from typing import NamedTuple

from leafpool_client import Client, SearchOptions, search_request
from leafpool_client.match import Player, RandomPlayer, SearchPlayer, UsiLimits, UsiPlayer
from leafpool_client.options import parse_number, parse_options
from leafpool_server.cli.connect import check_device, child_client, own_settings, remote_client
from leafpool_server.cli.errors import CommandError

ENGINE_OPTION = "option."


class Search(NamedTuple):
    """A player that still needs its server."""

    name: str
    server: str | None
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
        server = items.pop("server", None)
        options = parse_options({key.replace("-", "_"): value for key, value in items.items()})
        search_request(game, **options)  # so that a bad option fails before a server starts
    except ValueError as error:
        raise CommandError(f"the player {text!r}: {error}") from None
    return Search(name, server, options)


class Contestants:
    """Without a server of the user's, each model gets one of its own, which `stack` stops."""

    def __init__(
        self, stack: contextlib.ExitStack, game: str, server: str | None, device: str
    ) -> None:
        check_device(server, device)
        self._stack, self._game, self._server, self._device = stack, game, server, device
        self._clients: dict[tuple[str | None, str], Client] = {}

    def player(self, contestant: Player | Search) -> Player:
        if isinstance(contestant, Player):
            return contestant
        options, server = contestant.options.copy(), contestant.server or self._server
        client = self._client(server, "" if server else options.pop("model", ""))
        return SearchPlayer(contestant.name, client, **options)

    def rules(self) -> Client:
        """Any player's server will do as the referee."""
        if self._clients and not self._server:
            return next(iter(self._clients.values()))
        return self._client(self._server, "" if self._server else "uniform")

    def _client(self, server: str | None, model: str) -> Client:
        if (server, model) not in self._clients:
            settings = own_settings(self._game, model, self._device)
            opening = remote_client(server) if server else child_client(settings)
            self._clients[server, model] = self._stack.enter_context(opening)
        return self._clients[server, model]


def _items(text: str) -> dict[str, str]:
    items = {}
    for item in text.split(","):
        name, equals, value = item.partition("=")
        if not equals:
            raise ValueError(f"{item!r} is not NAME=VALUE, and a player is not default or random")
        items[name.strip()] = value.strip()
    return items


def _engine(game: str, name: str, items: dict[str, str]) -> Player:
    if game != "shogi":
        raise ValueError("a USI engine plays shogi alone")
    line = items.pop("usi")
    if not (command := [line] if os.path.isfile(line) else shlex.split(line)):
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
