"""Puts networks into a model folder, from which servers take them."""

import contextlib
import filecmp
import itertools
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from torch import nn

from leafpool_client import Client
from leafpool_client.selfplay.files import atomic_write, try_lock
from leafpool_search import Game, load_game
from leafpool_server.models.loading import READERS, file_version
from leafpool_server.training.networks import require_servable, save_network, suffix_of
from leafpool_server.training.settings import TrainingError

DEFAULT_NAME = "training"
WAIT_SECONDS = 120.0  # for a server to load a version, or to come back
POLL_SECONDS = 0.02


def publish(
    network: nn.Module,
    game: Game | str,
    models: str | os.PathLike[str],
    client: Client | None = None,
    *,
    name: str = DEFAULT_NAME,
    timeout: float = WAIT_SECONDS,
) -> str:
    """Make `network` the newest version of the model `name`, and return its `model_version`.

    Args:
        network: Any module that `torch.export` takes. Its device and its mode stay as they are.
        game: The game, or its name.
        models: A model folder.
        client: A client of a server that watches `models`. This waits until it serves the version.
        name: What a request gives as its `model`. With "default" it is the game's default.
        timeout: The seconds to wait for the server.
    """
    if not isinstance(network, nn.Module):
        raise TypeError(f"network: it is a {type(network).__name__}, and not a torch module")
    game = load_game(game) if isinstance(game, str) else game
    with claimed(Path(models), game, name) as folder, tempfile.TemporaryDirectory() as scratch:
        save_network(network, game, file := Path(scratch, "network" + suffix_of(network)))
        require_servable(file, game)
        path = add_version(file, folder)
        return wait_until_served(client, game, path, timeout) if client else file_version(path)


def model_folder(models: Path, game: Game, name: str) -> Path:
    if not name.isprintable() or not re.fullmatch(r"[^./\\][^/\\]*", name):
        raise TrainingError(f"model: {name!r} cannot be the name of a folder that a server reads")
    # Windows allows no colon in a name, and the server reads a percent-encoded one too.
    spelling = game.name.replace(":", "%3A") if sys.platform == "win32" else game.name
    return models / spelling.replace("/", "%2F") / name


@contextlib.contextmanager
def claimed(models: Path, game: Game, name: str, *, or_another: bool = False) -> Iterator[Path]:
    """Yield the folder of a model, to which no other run publishes until the block ends.

    If a run has it already, `or_another` takes the first of `name-2`, `name-3`, ... that is free.
    """
    for number in itertools.count(1):
        folder = model_folder(models, game, name if number == 1 else f"{name}-{number}")
        if lock := try_lock(folder):
            try:
                yield folder
            finally:
                lock.release()
            return
        if not or_another:
            raise TrainingError(f"another run is publishing to {folder}")


def add_version(file: Path, folder: Path, at_least: int = 0) -> Path:
    """Copy `file` to be the highest version in `folder`, unless that is the same file already."""
    if versions := _numbered_versions(folder):
        highest = max(versions)
        if filecmp.cmp(file, versions[highest], shallow=False):
            return versions[highest]
        at_least = max(at_least, highest + 1)
    copy_file(file, path := folder / f"{at_least}{file.suffix}")
    return path


def copy_file(source: Path, target: Path) -> None:
    with atomic_write(target) as file:
        file.write(source.read_bytes())


def _numbered_versions(folder: Path) -> dict[int, Path]:
    files = [p for p in folder.iterdir() if p.suffix in READERS and not p.name.startswith(".")]
    for path in files:
        if not re.fullmatch("[0-9]+", path.stem):
            raise TrainingError(f"{path} has no number, so no new version could follow it")
    return {int(path.stem): path for path in files}


def wait_until_served(client: Client, game: Game, path: Path, timeout: float) -> str:
    """Return the version of the file in a model folder, once the server has it."""
    wanted, deadline = (game.name, path.parent.name, file_version(path)), time.monotonic() + timeout
    client.describe(game.name, timeout=timeout)  # A server may load a game only on demand.
    while wanted not in [(m.game, m.name, m.version) for m in client.list_models(timeout=timeout)]:
        if time.monotonic() > deadline:
            raise TrainingError(
                f"the server has not loaded {path} in {timeout:.0f} s: it must watch "
                f"{path.parents[2]} with --models, and its log names a file that it refuses"
            )
        time.sleep(POLL_SECONDS)
    return wanted[-1]
