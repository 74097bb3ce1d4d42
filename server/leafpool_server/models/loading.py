"""From a path to a model that is ready to serve."""

import dataclasses
import hashlib
import logging
import pkgutil
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from leafpool_search import Game
from leafpool_search.core.game import NO_PLAYOUTS
from leafpool_search.games import BUILT_IN, CORE_GAMES, built_in_game
from leafpool_server.models.base import Model, ModelError
from leafpool_server.models.hardware import Hardware
from leafpool_server.models.no_network import PlayoutsModel, UniformModel
from leafpool_server.models.samples import has_games_of
from leafpool_server.models.stamps import stamp

if TYPE_CHECKING:
    from leafpool_server.models.network import Network

logger = logging.getLogger(__name__)

BUNDLED = Path(__file__).parent / "bundled"  # `<game>.safetensors` there is the game's default
# At equal time on a CPU, these games' bundled networks play better in int8.
BUNDLED_IN_INT8 = {"connect_four", "othello", "shogi"}
UNIFORM, PLAYOUTS = UniformModel.version, PlayoutsModel.version
# By name, since each of these imports torch.
READERS = {
    ".safetensors": "leafpool_server.models.checkpoint:read_network",
    ".pt2": "leafpool_server.models.exported:read_network",
    ".onnx": "leafpool_server.models.onnx:read_network",
}
# A process can neither read two `.pt2` files at once, nor ready a model during a graph's capture.
_loading = threading.Lock()


def load_model(
    game: Game,
    path: str | None,
    *,
    device: str = "auto",
    precision: str = "auto",
    max_batch: int | None = None,
    threads: int | None = None,
    calibration: str | Path | None = None,
    prefers_int8: bool = False,
) -> Model:
    """The model at `path`, checked and warm, or `ModelError`. `None` is the game's default."""
    shards = None if calibration is None else Path(calibration)
    hardware = Hardware(device, precision, max_batch, threads, shards, prefers_int8)
    if path is None:
        return _default_model(game, hardware)
    if path == UNIFORM:
        return UniformModel(max_batch)
    if path == PLAYOUTS:
        if not game.has_playouts:
            raise ModelError(NO_PLAYOUTS.format(game.name))
        return PlayoutsModel(max_batch)
    try:
        return _load_file(game, Path(path), hardware)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


def bundled_file(game: Game) -> Path | None:
    """Return the game's bundled network. A plug-in that has taken the game's name has none."""
    path = BUNDLED / f"{game.name}.safetensors"
    if game.name not in BUILT_IN or not path.is_file():
        return None
    return path if game.name in CORE_GAMES or game is built_in_game(game.name) else None


def _default_model(game: Game, hardware: Hardware) -> Model:
    if (bundled := bundled_file(game)) is None:
        plays_out = game.has_playouts and not game.has_progress
        return (PlayoutsModel if plays_out else UniformModel)(hardware.max_batch)
    if (shards := hardware.calibration) and not has_games_of(game, shards):
        # A server's calibration is usually meant for another of its games.
        logger.warning("%s calibrates on random games, since %s has none", game.name, shards)
        hardware = dataclasses.replace(hardware, calibration=None)
    if game.name in BUNDLED_IN_INT8:
        hardware = dataclasses.replace(hardware, prefers_int8=True)
    return _load_file(game, bundled, hardware)


def _load_file(game: Game, path: Path, hardware: Hardware) -> Model:
    try:
        with _loading:
            return _network_model(game, path, hardware)
    except ModelError:
        raise
    except Exception as error:
        # Torch and ONNX Runtime answer a damaged file or a full device with errors of any class.
        raise ModelError(f"the model cannot be loaded: {type(error).__name__}: {error}") from error


def _network_model(game: Game, path: Path, hardware: Hardware) -> Model:
    if path.suffix not in READERS:
        endings = ", ".join(READERS)
        raise ModelError(f"a model is `{UNIFORM}`, `{PLAYOUTS}` or a file that ends in {endings}")
    if not path.is_file():
        raise ModelError("no such file")

    from leafpool_server.models.network_model import NetworkModel
    from leafpool_server.models.runtimes import open_runtime

    stamps = {path: stamp(path)}
    files = model_files(path, weight_locations(path))
    stamps |= {file: stamp(file) for file in files[1:]}
    network, version = read_network(path, game), _version(files)
    if any(stamp(file) != before for file, before in stamps.items()):
        raise ModelError("it changed while it was being read")
    model = NetworkModel(game, open_runtime(game, network, hardware), version, network.summary)
    for warning in model.warnings:
        logger.warning("%s: %s", version, warning)
    return model


def read_network(path: Path, game: Game) -> "Network":
    network: Network = pkgutil.resolve_name(READERS[path.suffix])(path, game)
    return network


def file_version(path: Path) -> str:
    """The version that a server gives the model in `path`."""
    return _version(model_files(path, weight_locations(path)))


def _version(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(file.read_bytes())
    return f"{files[0].stem}@{digest.hexdigest()[:8]}"


def weight_locations(path: Path) -> list[str]:
    """Read the names that the model in `path` gives its files of weights. Only ONNX has any."""
    if path.suffix != ".onnx":
        return []

    from leafpool_server.models import onnx_weights

    return onnx_weights.weight_locations(path)


def model_files(path: Path, locations: Sequence[str]) -> list[Path]:
    """Return `path`, and then the files that its `weight_locations` stand for."""
    if not locations:
        return [path]

    from leafpool_server.models import onnx_weights

    return [path, *onnx_weights.weight_files(path, locations).values()]
