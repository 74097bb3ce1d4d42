"""The model folder: `GAME/NAME/VERSION.safetensors`, or `.pt2` or `.onnx`."""

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

from leafpool_server.models.loading import READERS, model_files


class VersionFile(NamedTuple):
    """Equal only while the file is unchanged, so one that was half written is tried again."""

    path: Path
    stamps: tuple[tuple[int, int], ...]  # the size and time of it, and of its file of weights


def scan(folder: Path, games: list[str]) -> dict[tuple[str, str], list[VersionFile]]:
    """The files of each game and name, the highest version first."""
    found: dict[tuple[str, str], list[VersionFile]] = {}
    for game in games:
        for path in sorted((folder / game).glob("[!.]*/[!.]*"), key=_version_order, reverse=True):
            # A name becomes a label and part of replies, which must be valid UTF-8.
            if path.suffix in READERS and (path.parent.name + path.name).isprintable():
                with contextlib.suppress(FileNotFoundError):  # trainers delete old versions
                    file = VersionFile(path, tuple(map(_stamp, model_files(path))))
                    found.setdefault((game, path.parent.name), []).append(file)
    return found


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _version_order(path: Path) -> list[tuple[int, str]]:
    """Numbers compare by value, so v10 follows v9."""
    pieces = re.findall(r"([0-9]+)|([^0-9]+)", path.stem)
    return [(int(digits or -1), text) for digits, text in pieces]
