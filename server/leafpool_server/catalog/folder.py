"""The model folder: `GAME/NAME/VERSION.safetensors`, or `.pt2` or `.onnx`."""

import contextlib
import functools
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from leafpool_server.models import ModelError
from leafpool_server.models.checksum import has_checksum
from leafpool_server.models.loading import READERS, model_files, weight_locations
from leafpool_server.models.stamps import Stamp, stamp

DEFAULT_MODEL = "default"


class Version(NamedTuple):
    """A model's file as it was at one moment. It equals a later one only if nothing has changed."""

    path: Path
    stamps: tuple[tuple[Path, Stamp | None], ...] = ()  # of it, and of its files of weights
    has_checksum: bool = False
    error: str = ""  # why it cannot be read


def scan(folder: Path, game: str) -> dict[str, list[Version]]:
    """Return the files of each of a game's models, the highest version first, without reading any.

    A folder that cannot be listed stands as one unreadable version of the model that it may hide.
    """
    found: dict[str, list[Version]] = {}

    def entries(parent: Path, model: str) -> list[Path]:
        try:
            # A name becomes a label and part of replies, which must be valid UTF-8.
            return [p for p in parent.iterdir() if p.name[0] != "." and p.name.isprintable()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            found.setdefault(model, []).append(Version(parent, error=str(error)))
            return []

    # A client may have chosen the game's name, so that never becomes part of a path.
    for game_folder in (p for p in entries(folder, DEFAULT_MODEL) if unquote(p.name) == game):
        for model in entries(game_folder, DEFAULT_MODEL):
            for path in entries(model, model.name):
                if path.suffix in READERS:
                    found.setdefault(model.name, []).append(Version(path, ((path, stamp(path)),)))
    return {name: sorted(found[name], key=_version_order, reverse=True) for name in sorted(found)}


def examine(path: Path) -> Version:
    """Return the version in `path` with its files of weights, which only its content names."""
    stamps = [(path, stamp(path))]
    try:
        locations, checksum = _read(*stamps[0])
    except (OSError, MemoryError) as error:
        return Version(path, tuple(stamps), error=f"{path}: {type(error).__name__}: {error}")
    with contextlib.suppress(ModelError):  # The load will report it.
        stamps += [(file, stamp(file)) for file in model_files(path, locations)[1:]]
    return Version(path, tuple(stamps), checksum)


@functools.lru_cache(maxsize=1024)
def _read(path: Path, _stamp: Stamp | None) -> tuple[list[str], bool]:
    """Return where the weights are and whether there is a checksum. Each state is read once."""
    path.stat()  # Unlike `is_file`, this raises the cause for a link that leads nowhere.
    if not path.is_file():
        raise OSError("not a regular file")  # Opening a pipe would block.
    if path.suffix == ".pt2":  # It is a ZIP archive, whose records are checked as they are read.
        return [], True
    try:
        return weight_locations(path), path.suffix == ".safetensors" and has_checksum(path)
    except ModelError:
        return [], False


def _version_order(version: Version) -> tuple[list[tuple[int, str]], str]:
    """Numbers compare by value, so v10 follows v9."""
    pieces = re.findall(r"([0-9]+)|([^0-9]+)", version.path.stem)
    return [(int(digits or -1), text) for digits, text in pieces], version.path.suffix
