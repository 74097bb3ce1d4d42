"""The model folder that the servers of `leafpool selfplay --models` follow.

A fleet may start before its trainer has published anything, so both functions wait. They do
nothing for settings without a model folder.
"""

import logging
import time
from collections.abc import Callable

from leafpool_client import Client
from leafpool_server.settings import Settings, StartupError

logger = logging.getLogger(__name__)


def wait_for_folder(settings: Settings, seconds: float) -> None:
    """Return once the folder exists, since no server starts without it."""
    if folder := settings.model_folder:
        _wait(folder.is_dir, f"folder {folder}", seconds, settings.poll_seconds)


def wait_for_model(client: Client, settings: Settings, name: str, seconds: float) -> None:
    """Return once the client's server, which has one game, serves a file of the folder as `name`.

    Until then it would play with the game's bundled network, and a trainer would take those games
    for its own network's.
    """
    if not (folder := settings.model_folder) or "@" in name:  # The server finds a version itself.
        return
    from leafpool_server.catalog.folder import DEFAULT_MODEL, scan  # This is slow to import.

    name = name or DEFAULT_MODEL

    def is_served() -> bool:
        return any(
            model.name == name and model.version.startswith(f"{file.path.stem}@")
            for model in client.list_models()
            for file in scan(folder, model.game).get(name, ())
        )

    (game,) = {model.game for model in client.list_models()}
    what = f"model that loads in {folder / game / name}"
    if others := sorted(scan(folder, game).keys() - {name}):
        what += f"; --model can name {', '.join(others)}"
    _wait(is_served, what, seconds, settings.poll_seconds)


def _wait(is_there: Callable[[], bool], what: str, seconds: float, poll_seconds: float) -> None:
    deadline = time.monotonic() + seconds
    if not is_there():
        logger.warning("waiting up to %g s for a %s", seconds, what)
    while not is_there():
        if time.monotonic() >= deadline:
            raise StartupError(f"there is no {what}")
        time.sleep(poll_seconds)
